// Chart lifts a scenario's first chart out of a result file, for the docs:
//
//	go run ./scripts/chart RESULT.json failover docs/failover.svg
package main

import (
	"log"
	"os"

	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/render"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: chart RESULT.json SCENARIO OUT.svg")
	}
	file, err := report.Load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	svg, err := render.SVG(file, os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[3], []byte(svg), 0o644); err != nil {
		log.Fatal(err)
	}
}
