package must

import "testing"

// ending records how a test was ended.
type ending struct {
	testing.TB
	how string
}

func (e *ending) Fatalf(string, ...any) { e.how = "failed" }
func (e *ending) Skipf(string, ...any)  { e.how = "skipped" }

func TestMissingToolFailsOnlyInCI(t *testing.T) {
	for ci, want := range map[string]string{"true": "failed", "": "skipped"} {
		t.Setenv("CI", ci)
		lacking, having := &ending{TB: t}, &ending{TB: t}
		Have(lacking, false, "a tool")
		Have(having, true, "a tool")
		if lacking.how != want || having.how != "" {
			t.Errorf("CI=%s: without the tool %q, and with it %q", ci, lacking.how, having.how)
		}
	}
}
