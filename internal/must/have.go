package must

import (
	"os"
	"testing"
)

// Have skips a test that lacks something from outside Go, such as a program or git's history. With
// CI=true it fails the test instead, since nobody reads the list of skipped tests there.
func Have(t testing.TB, present bool, what string) {
	t.Helper()
	switch {
	case present:
	case os.Getenv("CI") == "true":
		t.Fatalf("this test needs %s, and CI has to supply that", what)
	default:
		t.Skipf("this test needs %s", what)
	}
}
