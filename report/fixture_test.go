package report

import (
	"strings"
	"testing"
)

// fixture is a real run of `etcdlab reproduce`. It is never renewed: files that people have kept
// must go on loading.
func fixture(t testing.TB) File {
	f, err := Load("testdata/schema1.json")
	must(t, err)
	return f
}

func TestSchema1(t *testing.T) {
	text := draw(t, FormatTable, fixture(t))
	golden(t, "schema1.txt", text)
	wantNarrow(t, text)
	page := draw(t, FormatHTML, fixture(t))
	if curves := strings.Count(page, "<polyline"); curves != 3 {
		t.Errorf("%d percentile curves, want one for each of three locks", curves)
	}
}
