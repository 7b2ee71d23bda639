package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/etcdlab/etcdlab/internal/client/cost"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// libraries are in the order of the tables' columns.
var libraries = []recipe.Library{recipe.Ours, recipe.Stock}

// printCost takes as long as the idle pods do, since the rest is measured meanwhile, on other clusters.
func printCost() {
	var idle []string
	var idling sync.WaitGroup
	idling.Go(func() { idle = idleRows() })
	busy := slices.Concat(inParallel(
		func() []string { return pauseRows("etcd's leader", false) },
		func() []string { return pauseRows("every member", true) },
		loginRows,
	), handOffRows(), delayRows())
	idling.Wait()

	fmt.Print("What the libraries cost etcd:\n\n")
	fmt.Println("| | ours | stock | ours against stock | at most | goal |")
	fmt.Println("|---|--:|--:|--:|--:|--:|")
	for _, row := range slices.Concat(idle, busy) {
		fmt.Println(row)
	}
}

func inParallel(measurements ...func() []string) []string {
	rows := make([][]string, len(measurements))
	var running sync.WaitGroup
	for i, measure := range measurements {
		running.Go(func() { rows[i] = measure() })
	}
	running.Wait()
	return slices.Concat(rows...)
}

// both measures ours and stock at the same time.
func both(measure func(recipe.Library) (float64, error)) (ours, stock float64) {
	var running sync.WaitGroup
	running.Go(func() { ours = get(measure(recipe.Ours)) })
	stock = get(measure(recipe.Stock))
	running.Wait()
	return ours, stock
}

func ratioRow(what string, unit report.Unit, ours, stock, most float64, goal string) string {
	return fmt.Sprintf("| %s | %s | %s | %.2f×%s | %g× | %s |", what, unit.Format(ours), unit.Format(stock), ours/stock, missedIf(ours > most*stock), most, goal)
}

func countRow(what string, ours, stock, most, goal float64) string {
	return fmt.Sprintf("| %s | %s%s | %s | | %g | %g |", what, report.Count.Format(ours), missedIf(ours > most), report.Count.Format(stock), most, goal)
}

func idleRows() (rows []string) {
	withLab(lab.Config{}, func(ctx context.Context, l *lab.Lab) {
		var measurements []func() []string
		for _, role := range cost.Roles {
			measurements = append(measurements, func() []string {
				ours, stock := both(func(library recipe.Library) (float64, error) { return cost.Idle(ctx, l, library, role) })
				return []string{ratioRow("Requests of an idle "+role.Name, report.PerSecond, ours, stock, role.Max, "2×")}
			})
		}
		rows = inParallel(measurements...)
	})
	return rows
}

func handOffRows() (rows []string) {
	withLab(lab.Config{}, func(ctx context.Context, l *lab.Lab) {
		for _, contenders := range []int{2, 16, 128} {
			ours, stock := both(func(library recipe.Library) (float64, error) {
				return cost.HandOffBytes(ctx, l, library, recipe.Lock, contenders)
			})
			rows = append(rows, ratioRow(fmt.Sprintf("Database bytes for each hand-off among %d clients", contenders), report.Count, ours, stock, cost.MaxHandOffBytes, "1.5×"))
		}
	})
	return rows
}

func loginRows() (rows []string) {
	withLab(lab.Config{Passwords: true, BcryptCost: bcrypt.MinCost}, func(ctx context.Context, l *lab.Lab) {
		for _, kind := range []struct {
			lock  string
			names int
			hold  time.Duration
		}{{"free", 8, cost.LongHold}, {"busy", 4, cost.ShortHold}} {
			ours, stock := both(func(library recipe.Library) (float64, error) {
				return cost.Logins(ctx, l, library, recipe.Lock, kind.names, kind.hold)
			})
			rows = append(rows, countRow("Logins for each hold of a "+kind.lock+" lock", ours, stock, 0, 0))
		}
	})
	return rows
}

func pauseRows(paused string, everyMember bool) (rows []string) {
	withLab(lab.Config{Members: 3}, func(ctx context.Context, l *lab.Lab) {
		r := get(cost.Pause(ctx, l, everyMember, libraries...))
		rows = []string{
			countRow("New connections for each pod, after "+paused+" pauses for 4 s", r[0].Connections, r[1].Connections, cost.MaxNewConnections, 1),
			fmt.Sprintf("| Bytes that each pod then receives | %s%s | %s | | no new list | |", number(int(r[0].Bytes)), missedIf(r[0].Listed), number(int(r[1].Bytes))),
		}
	})
	return rows
}

// delayRows has the only figures that are times, so the libraries take turns.
func delayRows() (rows []string) {
	withLab(lab.Config{}, func(ctx context.Context, l *lab.Lab) {
		for _, hold := range []time.Duration{cost.ShortHold, cost.LongHold} {
			var delays [2]float64
			for i, library := range libraries {
				delays[i] = get(cost.WaiterDelay(ctx, l, library, hold, 3*time.Second)).Time.Seconds()
			}
			what := fmt.Sprintf("A waiter's delay, 10 ms from etcd, on a client busy with holds of %d ms", hold.Milliseconds())
			rows = append(rows, ratioRow(what, report.Seconds, delays[0], delays[1], cost.MaxWaiterDelay, "under 1×"))
		}
	})
	return rows
}
