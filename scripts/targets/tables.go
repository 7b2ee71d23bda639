package main

import "fmt"

func printFreshNames() {
	fmt.Print("Fresh names on one session, with no hold:\n\n")
	fmt.Println("| disk, goroutines | `mutex` | `queue` (floor) | `handoff` (floor) | goal |")
	fmt.Println("|---|--:|--:|--:|--:|")
	for _, d := range disks {
		for _, t := range []struct {
			threads     int
			floor, goal float64
		}{{1, 0.9, 1}, {200, 1.1, 2}, {1000, 1.5, 3}} {
			r := d.bench(fmt.Sprint("fresh-", t.threads), "--lock=mutex,queue,handoff", "--names=1000000000", "--sessions=1", "--hold=0",
				"--duration=1s", "--trials=3", flag("threads", t.threads))
			fmt.Printf("| %s, %s | %s | %s | %s | %g× |\n", d.name, number(t.threads), rate(r[0]), against(r[1], r[0], t.floor), against(r[2], r[0], t.floor), t.goal)
		}
	}
}

func printFewClients() {
	fmt.Print("One name and a connection for each client, with no hold:\n\n")
	fmt.Println("| disk, clients | `queue` | `handoff` (floor) | goal |")
	fmt.Println("|---|--:|--:|--:|")
	for _, d := range disks {
		for _, clients := range []int{2, 20} {
			r := d.bench(fmt.Sprint("clients-", clients), "--lock=queue,handoff", "--hold=0", "--duration=1s", "--trials=3",
				flag("threads", clients), flag("connections", clients))
			fmt.Printf("| %s, %d | %s | %s | 1× |\n", d.name, clients, rate(r[0]), against(r[1], r[0], 0.95))
		}
	}
}

func printGap() {
	const floor, goal = 1.2, 1.1
	fmt.Print("The gap between two holders of one name, with 5 clients and a hold of 20 ms, on the slow disk:\n\n")
	fmt.Println("| lock | gap, in commits (at most) | goal |")
	fmt.Println("|---|--:|--:|")
	for _, r := range slow.bench("gap", "--lock=queue,handoff", "--threads=5", "--connections=5", "--hold=20ms", "--duration=1500ms", "--trials=3") {
		commits := median(r, "gap") * median(r, "ceiling")
		fmt.Printf("| `%s` | %.2f (%g%s) | %g |\n", r.Params["lock"], commits, floor, missedIf(commits > floor), goal)
	}
}

// printOneName has targets for the quick disk only. On the slow one, stock is near the ceiling too.
func printOneName() {
	fmt.Print("One name, with a session for each thread:\n\n")
	fmt.Println("| disk, threads, hold | `mutex` | `handoff` (target) | requests | of ceiling | `queue` (target) | requests |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|")
	for _, t := range []struct {
		disk
		threads, trials int
		length, hold    string
		handoff, queue  float64 // times stock's rate
	}{
		{quick, 1, 9, "--duration=500ms", "0s", 0.9, 0.9},
		{quick, 2, 3, "--duration=1s", "5ms", 5, 5},
		{quick, 20, 3, "--duration=1500ms", "0s", 2.5, 2},
		{quick, 1000, 3, "--iterations=1", "0s", 3, 1},
		{slow, 1, 3, "--duration=1s", "0s", 0, 0},
		{slow, 2, 3, "--duration=1s", "5ms", 0, 0},
		{slow, 20, 3, "--duration=1s", "0s", 0, 0},
		{slow, 1000, 1, "--iterations=1", "0s", 0, 0},
	} {
		r := t.bench(fmt.Sprint("threads-", t.threads), "--lock=mutex,handoff,queue", "--hold="+t.hold, t.length, flag("threads", t.threads), flag("trials", t.trials))
		mutex, handoff, queue := r[0], r[1], r[2]
		fmt.Printf("| %s, %s, %s | %s | %s | %.1f | %.2f | %s | %.1f |\n", t.name, number(t.threads), t.hold, rate(mutex),
			against(handoff, mutex, t.handoff), perAcquisition(handoff), median(handoff, "ceiling_share"),
			against(queue, mutex, t.queue), perAcquisition(queue))
	}
}

// printCrowd leaves out the slow disk, on which one round of 10,000 threads takes minutes.
func printCrowd() {
	withEtcd(func(endpoint string) { // The peak memory is then etcdlab's own.
		r, peak := benchLocks("quick-threads-10000", "--endpoints", endpoint, "--lock=handoff", "--hold=0", "--threads=200,10000", "--duration=3s")
		fmt.Printf("With 10,000 threads on the quick disk, against its rate with 200, `handoff` reached %s. "+
			"It made %.1f requests an acquisition, and etcdlab used %d MiB.\n", against(r[1], r[0], 0.7), perAcquisition(r[1]), peak>>20)
	})
}
