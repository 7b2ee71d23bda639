package main

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/cost"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// A timing sets itself up for one library, and returns what takes one sample for each of its rows.
type timing struct {
	rows    []string
	samples int
	setUp   func(stage) (sample func() []time.Duration)
}

// A stage is one library's name on the cluster.
type stage struct {
	*lab.Sandbox
	library recipe.Library
	name    string
}

const ttl = 10 * time.Second

func (s stage) process() recipe.Process { return s.library.On(get(s.Connect())) }
func (s stage) session() recipe.Session { return get(s.process().Open(s.Context(), ttl)) }

// arrivals returns the moments at which a sequence yields, from its second value on.
func arrivals[T any](ctx context.Context, values iter.Seq2[T, error]) <-chan time.Time {
	moments := await.NewLatest[time.Time]()
	go func() {
		for _, err := range values {
			if ctx.Err() != nil {
				return
			}
			check(err)
			moments.Set(time.Now())
		}
	}()
	<-moments
	return moments
}

var timings = []timing{
	{[]string{"Campaign unopposed, and resign"}, 300, func(s stage) func() []time.Duration {
		session := s.session()
		return func() []time.Duration {
			began := time.Now()
			check(recipe.Campaign.Turn(s.Context(), session, s.name, 0))
			return []time.Duration{time.Since(began)}
		}
	}},
	// etcd makes a new watch live within 100 ms, so these are a hand-over that has to wait for that, and one that need not.
	{[]string{"Resign after a term of 10 ms, until the successor leads", "… until an observer knows"}, 25, handOver(10 * time.Millisecond)},
	{[]string{"Resign after a term of 200 ms, until the successor leads", "… until an observer knows"}, 15, handOver(200 * time.Millisecond)},
	{[]string{"List 1,000 instances", "Register beside them, until a follower knows", "Withdraw, until it knows"}, 50, func(s stage) func() []time.Duration {
		ctx := s.Context()
		check(cost.Populate(ctx, get(s.Connect()), s.name, 0, 1000, 0))
		pod, lister := s.process(), s.process()
		followed := arrivals(ctx, s.process().Follow(ctx, s.name))
		return func() []time.Duration {
			began := time.Now()
			registration := get(pod.Register(ctx, s.name, "10.1.0.1:80", ttl))
			appeared := (<-followed).Sub(began)
			began = time.Now()
			check(registration.Release(ctx))
			left := (<-followed).Sub(began)
			var listed time.Duration
			began = time.Now()
			for _, err := range lister.Follow(ctx, s.name) {
				check(err)
				listed = time.Since(began)
				break
			}
			return []time.Duration{listed, appeared, left}
		}
	}},
}

func handOver(term time.Duration) func(stage) func() []time.Duration {
	return func(s stage) func() []time.Duration {
		ctx, leader, next := s.Context(), s.session(), s.session()
		lead := get(leader.Campaign(ctx, s.name))
		observed := arrivals(ctx, s.session().Observe(ctx, s.name))
		return func() []time.Duration {
			outgoing, resigned := lead, make(chan time.Time, 1)
			time.Sleep(rand.N(100 * time.Millisecond)) // Or the samples would keep step with etcd's loop.
			go func() {
				time.Sleep(term)
				at := time.Now()
				check(outgoing.Release(ctx))
				resigned <- at
			}()
			lead = get(next.Campaign(ctx, s.name))
			entered, began := time.Now(), <-resigned
			leader, next = next, leader
			return []time.Duration{entered.Sub(began), (<-observed).Sub(began)}
		}
	}
}

func printRecipes() {
	fmt.Print("Elections and discovery, by the medians of samples that took turns:\n\n")
	fmt.Println("| | ours | stock | ours against stock |")
	fmt.Println("|---|--:|--:|--:|")
	withLab(lab.Config{}, func(ctx context.Context, l *lab.Lab) {
		for _, t := range timings {
			sandbox := l.NewSandbox(ctx)
			var samplers []func() []time.Duration
			for i, library := range libraries {
				samplers = append(samplers, t.setUp(stage{sandbox, library, fmt.Sprint(sandbox.Prefix, i)}))
			}
			samples := make([][2][]float64, len(t.rows))
			for range t.samples {
				for _, i := range rand.Perm(len(samplers)) {
					for row, took := range samplers[i]() {
						samples[row][i] = append(samples[row][i], took.Seconds())
					}
				}
			}
			check(sandbox.Close())
			for row, what := range t.rows {
				ours, stock := report.Median.Of(samples[row][0]), report.Median.Of(samples[row][1])
				fmt.Printf("| %s | %s | %s | %.2f× |\n", what, report.Seconds.Format(ours), report.Seconds.Format(stock), ours/stock)
			}
		}
	})
}
