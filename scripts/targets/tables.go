package main

import "fmt"

func printFreshNames() {
	fmt.Print("Fresh names on one session, with no hold:\n\n")
	fmt.Println("| disk, goroutines | `mutex` | `queue` (floor) | goal |")
	fmt.Println("|---|--:|--:|--:|")
	for _, t := range []struct {
		disk
		threads, trials int
		length          string
		floor, goal     float64
	}{
		// With one goroutine the locks are within a few percent of each other, which takes many short trials to see.
		{quick, 1, 11, "400ms", 0.9, 1},
		{quick, 200, 3, "1s", 1.1, 2.5},
		{quick, 1000, 3, "1s", 1.5, 3},
		{slow, 1, 3, "500ms", 0.9, 1},
		{slow, 200, 3, "1s", 1.1, 2},
		{slow, 1000, 3, "1s", 1.5, 3},
	} {
		r := t.bench(fmt.Sprint("fresh-", t.threads), "--lock=mutex,queue", "--names=1000000000", "--sessions=1", "--hold=0",
			"--duration="+t.length, flag("trials", t.trials), flag("threads", t.threads))
		fmt.Printf("| %s, %s | %s | %s | %g× |\n", t.name, number(t.threads), rate(r[0]), against(r[1], r[0], t.floor), t.goal)
	}
}

func printGap() {
	const floor, goal = 1.2, 1.1
	r := slow.bench("gap", "--lock=queue", "--threads=5", "--connections=5", "--hold=20ms", "--duration=1500ms", "--trials=3")[0]
	commits := median(r, "gap") * median(r, "ceiling")
	fmt.Printf("With 5 clients and a hold of 20 ms on the slow disk, the gap between two holders of `queue` was %.2f commits (at most %g%s; the goal is %g).\n",
		commits, floor, missedIf(commits > floor), goal)
}

// printOneName has targets for the quick disk only. On the slow one, stock is near the ceiling too.
func printOneName() {
	fmt.Print("One name, with a session for each thread:\n\n")
	fmt.Println("| disk, threads, clients, hold | `mutex` | `queue` (floor) | requests | of ceiling | goal |")
	fmt.Println("|---|--:|--:|--:|--:|--:|")
	for _, t := range []struct {
		disk
		threads, clients, trials int
		length, hold             string
		floor                    float64 // times stock's rate
		goal                     string
	}{
		{quick, 2, 1, 3, "--duration=1s", "5ms", 5, ""},
		{quick, 20, 1, 3, "--duration=1s", "0s", 2.5, ""},
		{quick, 20, 20, 3, "--duration=1s", "0s", 2, ""},
		{quick, 1000, 1, 2, "--iterations=1", "0s", 3, "7×"}, // Each trial is a thousand hand-offs, and takes stock some 15 s.
		{slow, 2, 1, 3, "--duration=500ms", "5ms", 0, ""},
		{slow, 20, 1, 3, "--duration=1s", "0s", 0, ""},
	} {
		name := fmt.Sprint("threads-", t.threads)
		if t.clients > 1 {
			name = fmt.Sprint("clients-", t.clients)
		}
		r := t.bench(name, "--lock=mutex,queue", "--hold="+t.hold, t.length, flag("threads", t.threads), flag("connections", t.clients), flag("trials", t.trials))
		mutex, queue := r[0], r[1]
		fmt.Printf("| %s, %s, %d, %s | %s | %s | %.1f | %.2f | %s |\n", t.name, number(t.threads), t.clients, t.hold, rate(mutex),
			against(queue, mutex, t.floor), perAcquisition(queue), median(queue, "ceiling_share"), t.goal)
	}
}

// printCrowd leaves out the slow disk, on which one round of 10,000 threads takes minutes.
func printCrowd() {
	withEtcd(func(endpoint string) { // The peak memory is then etcdlab's own.
		r, peak := benchLocks("quick-threads-10000", "--endpoints", endpoint, "--lock=queue", "--hold=0", "--threads=200,10000", "--duration=3s")
		fmt.Printf("With 10,000 threads on the quick disk, against its rate with 200, `queue` reached %s. "+
			"It made %.1f requests an acquisition, and etcdlab used %d MiB.\n", against(r[1], r[0], 0.7), perAcquisition(r[1]), peak>>20)
	})
}
