package render

import (
	"testing"

	"github.com/etcdlab/etcdlab/report"
)

func TestSlowestWorkerComesFirstAndALongListIsShortened(t *testing.T) {
	var result report.Result
	for i := range 50 {
		result.Workers = append(result.Workers, report.WorkerShare{Worker: i + 1, Operations: 10, Elapsed: 1, Waited: float64(i + 1)})
	}
	result.Workers[6] = report.WorkerShare{Worker: 7, Elapsed: 1} // It finished nothing.
	rows := cases{results: []report.Result{result}}.shares().Rows
	if len(rows) != shownWorkers || rows[0].Cells[0].Text != "7" || rows[1].Cells[0].Text != "50" || rows[shownWorkers-1].Cells[0].Text != "1" {
		t.Errorf("got %+v", rows)
	}
}
