package reporttest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

// Gallery has invented figures, and every kind of picture at its most crowded.
func Gallery() report.File {
	random := rand.New(rand.NewPCG(1, 2))
	f := Sample()
	for rank, lock := range []string{"cas", "queue", "mutex", "handoff"} {
		for threads := 1; threads <= 10000; threads *= 10 {
			waits := hdrhistogram.New(1, 3600e6, 2)
			for range 3000 {
				must.Do(waits.RecordValue(int64(1000 * float64(threads*(1+rank)) * math.Exp(random.NormFloat64()/3))))
			}
			distribution, err := report.NewDistribution(waits)
			must.Do(err)
			f.Results = append(f.Results, report.Result{
				Scenario: "scale", Params: report.Params{"lock": lock, "threads": fmt.Sprint(threads)},
				Metrics:       map[string]report.Metric{"throughput": Metric(report.PerSecond, float64(150*(1+rank))*(1+random.Float64()))},
				Distributions: map[string]report.Distribution{"wait": distribution},
			})
		}
	}
	for _, ttl := range []float64{2, 5} {
		for fault, scale := range []float64{ttl, 0.003} {
			failover := Metric(report.Seconds)
			for range 20 {
				failover.Samples = append(failover.Samples, scale*(0.66+random.Float64()/2))
			}
			failover.Published = &report.Published{Source: "article", Samples: []float64{scale, scale * 1.05}}
			f.Results = append(f.Results, report.Result{
				Scenario: "failover", Params: report.Params{"election": "etcdlab", "ttl": fmt.Sprint(ttl, "s"), "fault": []string{"crash", "resign"}[fault]},
				Metrics: map[string]report.Metric{"failover": failover},
			})
		}
	}
	crowded := report.Timeline{Title: "Ten parties"}
	kinds := []report.SpanKind{report.SpanActive, report.SpanWaiting, report.SpanFault, report.SpanRefused, report.SpanHarm}
	for i := range 50 {
		from := 10 * random.Float64()
		crowded.Spans = append(crowded.Spans, report.Span{
			Who: fmt.Sprint("member ", i%10), What: fmt.Sprint("does thing ", i), Kind: kinds[random.IntN(5)],
			From: from, To: from + float64(i%3)*3*random.Float64(),
		})
	}
	f.Results[2].Timelines = append(f.Results[2].Timelines, crowded)
	f.Sections = append(f.Sections,
		report.Section{Scenario: "scale", Title: "Scale", Charts: []report.Chart{
			{Kind: report.Lines, Title: "Acquisitions a second", Of: "throughput", Against: "threads"},
			{Kind: report.Percentiles, Title: "Wait", Of: "wait"},
		}},
		report.Section{Scenario: "failover", Title: "Failover", Params: []string{"ttl", "fault"}, Charts: []report.Chart{
			{Kind: report.Dots, Title: "Time to the next leader", Of: "failover", Against: "ttl"},
		}},
	)
	return f
}

// Markup is text that tries to act in each of the formats.
const Markup = "<script>alert(1)</script></title></svg>\"><img src=/x onerror=alert(2)> ![a](/y) [b](/z) | `c` **d** _e_ ~~f~~ &amp; " +
	"http://localhost/g www.example.invalid h@example.invalid \\\n\n# i\r- j\x1b[2J\u009b\u202e\u2066\x00\U000e0041"

// Tainted appends text to every string in a file that is not one of a closed set.
func Tainted(f report.File, text string) report.File {
	var taint func(reflect.Value) reflect.Value
	taint = func(v reflect.Value) reflect.Value {
		out := reflect.New(v.Type()).Elem()
		out.Set(v)
		switch {
		case v.IsZero():
		case v.Type() == reflect.TypeFor[string]() || v.Type() == reflect.TypeFor[report.Unit]():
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
	out := taint(reflect.ValueOf(f)).Interface().(report.File)
	// Lines are drawn only against numbers.
	for i, result := range f.Results {
		if threads, ok := result.Params["threads"]; ok {
			out.Results[i].Params["threads"+text] = threads
		}
	}
	return out
}
