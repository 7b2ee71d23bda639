package report

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// gallery has invented figures, and every kind of picture at its most crowded.
func gallery(t testing.TB) File {
	random := rand.New(rand.NewPCG(1, 2))
	f := sample()
	for rank, lock := range []string{"cas", "queue", "mutex", "handoff"} {
		for threads := 1; threads <= 10000; threads *= 10 {
			waits := hdrhistogram.New(1, 3600e6, 2)
			for range 3000 {
				must(t, waits.RecordValue(int64(1000*float64(threads*(1+rank))*math.Exp(random.NormFloat64()/3))))
			}
			distribution, err := NewDistribution(waits)
			must(t, err)
			f.Results = append(f.Results, Result{
				Scenario: "scale", Params: Params{"lock": lock, "threads": fmt.Sprint(threads)},
				Metrics:       map[string]Metric{"throughput": metric(PerSecond, float64(150*(1+rank))*(1+random.Float64()))},
				Distributions: map[string]Distribution{"wait": distribution},
			})
		}
	}
	for _, ttl := range []float64{2, 5} {
		for fault, scale := range []float64{ttl, 0.003} {
			failover := metric(Seconds)
			for range 20 {
				failover.Samples = append(failover.Samples, scale*(0.66+random.Float64()/2))
			}
			failover.Published = &Published{Source: "article", Samples: []float64{scale, scale * 1.05}}
			f.Results = append(f.Results, Result{
				Scenario: "failover", Params: Params{"election": "etcdlab", "ttl": fmt.Sprint(ttl, "s"), "fault": []string{"crash", "resign"}[fault]},
				Metrics: map[string]Metric{"failover": failover},
			})
		}
	}
	crowded := Timeline{Title: "Ten parties"}
	kinds := []SpanKind{SpanActive, SpanWaiting, SpanFault, SpanRefused, SpanHarm}
	for i := range 50 {
		from := 10 * random.Float64()
		crowded.Spans = append(crowded.Spans, Span{
			Who: fmt.Sprint("member ", i%10), What: fmt.Sprint("does thing ", i), Kind: kinds[random.IntN(5)],
			From: from, To: from + float64(i%3)*3*random.Float64(),
		})
	}
	f.Results[2].Timelines = append(f.Results[2].Timelines, crowded)
	f.Sections = append(f.Sections,
		Section{Scenario: "scale", Title: "Scale", Charts: []Chart{
			{Kind: Lines, Title: "Acquisitions a second", Of: "throughput", Against: "threads"},
			{Kind: Percentiles, Title: "Wait", Of: "wait"},
		}},
		Section{Scenario: "failover", Title: "Failover", Params: []string{"ttl", "fault"}, Charts: []Chart{
			{Kind: Dots, Title: "Time to the next leader", Of: "failover", Against: "ttl"},
		}},
	)
	return f
}

// markup is text that tries to act in each of the formats.
const markup = "<script>alert(1)</script></title></svg>\"><img src=/x onerror=alert(2)> ![a](/y) [b](/z) | `c` **d** _e_ ~~f~~ &amp; " +
	"http://localhost/g www.example.invalid h@example.invalid \\\n\n# i\r- j\x1b[2J\u009b\u202e\u2066\x00\U000e0041"

// tainted appends text to every string in a file that is not one of a closed set.
func tainted(f File, text string) File {
	var taint func(reflect.Value) reflect.Value
	taint = func(v reflect.Value) reflect.Value {
		out := reflect.New(v.Type()).Elem()
		out.Set(v)
		switch {
		case v.IsZero():
		case v.Type() == reflect.TypeFor[string]() || v.Type() == reflect.TypeFor[Unit]():
			out.SetString(v.String() + text)
		case v.Kind() == reflect.Pointer:
			out.Set(taint(v.Elem()).Addr())
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				if out.Field(i).CanSet() {
					out.Field(i).Set(taint(v.Field(i)))
				}
			}
		case v.Kind() == reflect.Slice:
			out.SetZero()
			for _, element := range v.Seq2() {
				out.Set(reflect.Append(out, taint(element)))
			}
		case v.Kind() == reflect.Map:
			out.Set(reflect.MakeMap(v.Type()))
			for key, element := range v.Seq2() {
				out.SetMapIndex(taint(key), taint(element))
			}
		}
		return out
	}
	out := taint(reflect.ValueOf(f)).Interface().(File)
	// Lines are drawn only against numbers.
	for i, result := range f.Results {
		if threads, ok := result.Params["threads"]; ok {
			out.Results[i].Params["threads"+text] = threads
		}
	}
	return out
}
