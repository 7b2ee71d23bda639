package history

import (
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/report"
)

func TestConverges(t *testing.T) {
	for view, want := range map[string]report.Verdict{
		"a b": report.Held, "b a": report.Held,
		"": report.Violated, "a": report.Violated, "a c": report.Violated, "a b c": report.Violated, "a b b": report.Violated,
	} {
		if got := Converges([]string{"a", "b"}, [][]string{{"a", "b"}, strings.Fields(view)}); got.Verdict != want {
			t.Errorf("%q: got %v, want %s", view, got, want)
		}
	}
	if got := Converges(nil, nil); got.Verdict != report.Unknown {
		t.Errorf("with no watcher: got %v", got)
	}
}

func TestCompleteInOrder(t *testing.T) {
	feedOf := func(writes string) (feed Feed) {
		for _, digit := range writes {
			feed.Receive(int(digit - '0'))
		}
		return feed
	}
	for writes, want := range map[string]report.Verdict{
		"123": report.Held,
		"":    report.Violated, "12": report.Violated, "23": report.Violated, "13": report.Violated,
		"1223": report.Violated, "1233": report.Violated, "132": report.Violated, "1234": report.Violated,
	} {
		if got := CompleteInOrder([]Feed{feedOf("123"), feedOf(writes)}, 3); got.Verdict != want {
			t.Errorf("%q: got %v, want %s", writes, got, want)
		}
	}
	if got := CompleteInOrder([]Feed{feedOf("1")}, 1); got.Verdict != report.Unknown {
		t.Errorf("with one write: got %v", got)
	}
}

func TestRepliesTrue(t *testing.T) {
	for name, c := range map[string]struct {
		revisions []int64
		found     KeyState
		want      report.Verdict
	}{
		"all applied":       {[]int64{5, 7}, KeyState{2, 7}, report.Held},
		"one lost":          {[]int64{5, 7}, KeyState{1, 7}, report.Violated},
		"gone":              {[]int64{5, 7}, KeyState{}, report.Violated},
		"revision reversed": {[]int64{7, 5}, KeyState{2, 5}, report.Violated},
	} {
		var key Key
		for _, revision := range c.revisions {
			key.Written(revision)
		}
		if got := RepliesTrue([]Key{key}, []KeyState{c.found}); got.Verdict != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
