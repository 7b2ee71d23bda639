package reporttest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

// Minimal is a result file with only the fields that are required.
const Minimal = `{"schema": 1,
 "env": {"etcd": "3.7.5", "members": 1, "machine": "linux/amd64, 2 x EPYC, 5f1c…", "seed": 7},
 "results": [
  {"scenario": "locks",
   "params":  {"lock": "queue", "threads": "20"},
   "metrics": {"wait_p99": {"unit": "s", "better": "lower", "samples": [0.232, 0.228]}},
   "checks":  {"mutual_exclusion": {"expected": "held", "observed": "held", "evidence": "300 entries"}}}]}`

// LoadText loads a result file that has this text.
func LoadText(t *testing.T, text string) (report.File, error) {
	path := filepath.Join(t.TempDir(), "result.json")
	must.Do(os.WriteFile(path, []byte(text), 0o644))
	return report.Load(path)
}
