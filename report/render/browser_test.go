package render

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
)

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this folder")

func browser(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	must.Have(t, err == nil, "chromium")
	must.Do(err)
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx, chromedp.WithAllocatorOptions(
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	))
	t.Cleanup(cancel)
	must.Do(chromedp.Do(ctx))
	return ctx
}

// flaws lists what would keep a reader from reading the page.
const flaws = `(() => {
	const flaws = [], root = document.documentElement;
	const folded = [...document.querySelectorAll("details")];
	folded.forEach(e => e.open = true);
	const luminance = colour => colour.match(/[\d.]+/g).slice(0, 3).map(v => v / 255)
		.map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
		.reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
	if (document.body) {
		const paper = luminance(getComputedStyle(document.body).backgroundColor);
		if (paper < 0.5 != matchMedia("(prefers-color-scheme: dark)").matches) flaws.push("it ignores the colour scheme");
		for (const colour of new Set([...document.querySelectorAll("p, td, dt, dd, a, .label")].map(e => getComputedStyle(e).color))) {
			if (Math.max(paper / luminance(colour), luminance(colour) / paper) < 4.5) flaws.push("too faint: " + colour);
		}
	}
	if (root.scrollWidth > root.clientWidth) flaws.push("the page scrolls sideways");
	for (const e of document.querySelectorAll("script, img, parsererror")) flaws.push("it has an element " + e.tagName);
	for (const chart of document.querySelectorAll("svg.chart")) {
		const texts = [...chart.querySelectorAll("text")].map(e => ({text: e.textContent, box: e.getBoundingClientRect()}));
		texts.forEach(({text, box}, i) => {
			if (box.height < 12) flaws.push("too small: " + text);
			if (box.left < 0 || box.right > root.clientWidth) flaws.push("off the page: " + text);
			for (const other of texts.slice(0, i)) {
				const across = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
				const down = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
				if (across > 1 && down > 4) flaws.push("collision: " + text + " and " + other.text);
			}
		});
	}
	folded.forEach(e => e.open = false);
	return flaws;
})()`

func TestPagesInABrowser(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a browser")
	}
	t.Parallel()
	ctx := browser(t)
	svg, err := SVG(fixture(), "failover")
	must.Do(err)
	reference := must.Get(report.Load("../../results/reproduce.json"))
	phoneAndDesk := []int64{360, 390, 1100}
	for _, page := range []struct {
		name, text string
		charts     int
		widths     []int64
	}{
		{"reproduce.html", draw(t, HTML, reference), 9, phoneAndDesk},
		{"gallery.html", draw(t, HTML, reporttest.Gallery()), 4, phoneAndDesk},
		{"markup.html", draw(t, HTML, reporttest.Tainted(everyField(), reporttest.Markup)), 4, phoneAndDesk},
		{"matrix.html", draw(t, HTML, reporttest.Matrix(25)), 3, phoneAndDesk},
		{"check.html", draw(t, HTML, firstCheck()), 10, phoneAndDesk},
		{"comparison.html", drawComparison(t, HTML, sampleComparison(t)), 0, phoneAndDesk},
		{"chart.svg", svg, 1, []int64{720}},
	} {
		t.Run(page.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if filepath.Ext(page.name) == ".svg" {
					w.Header().Set("Content-Type", "image/svg+xml")
				}
				_, _ = io.WriteString(w, page.text)
			}))
			defer server.Close()
			tab, closeTab := chromedp.NewContext(ctx)
			defer closeTab()
			events := watch(tab)
			must.Do(chromedp.Do(tab, chromedp.Navigate(server.URL)))

			if charts := evaluate[int](tab, `document.querySelectorAll("svg.chart").length`); charts < page.charts {
				t.Errorf("%d charts, want %d", charts, page.charts)
			}
			for _, width := range page.widths {
				must.Do(chromedp.Do(tab, chromedp.EmulateViewport(width, 800)))
				for _, scheme := range []string{"light", "dark"} {
					prefer(tab, scheme)
					photograph(tab, fmt.Sprint(page.name, "-", width, "-", scheme))
					for _, flaw := range evaluate[[]string](tab, flaws) {
						t.Errorf("at %d px, %s: %s", width, scheme, flaw)
					}
				}
			}
			// The browser asks for an icon by itself when it shows a bare SVG.
			got := slices.DeleteFunc(events(), func(event string) bool {
				return page.name == "chart.svg" && event == "request "+server.URL+"/favicon.ico"
			})
			if !slices.Equal(got, []string{"request " + server.URL + "/"}) {
				t.Errorf("want only the request for the page, got %q", got)
			}
		})
	}
}

// watch records a tab's requests and console messages.
func watch(tab context.Context) func() []string {
	var mu sync.Mutex
	var events []string
	must.Do(chromedp.Do(tab))
	must.Do(chromedp.Listen(tab, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch event := event.(type) {
		case *network.EventRequestWillBeSent:
			events = append(events, "request "+event.Request.URL)
		case *log.EventEntryAdded:
			events = append(events, "console "+event.Entry.Text)
		case *runtime.EventConsoleAPICalled, *runtime.EventExceptionThrown:
			events = append(events, "a script ran")
		}
	}))
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(events)
	}
}

func evaluate[T any](tab context.Context, script string) T {
	result, err := chromedp.Run(tab, chromedp.Evaluate[T](script))
	must.Do(err)
	return result
}

func prefer(tab context.Context, scheme string) {
	_, err := chromedp.Call(tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must.Do(err)
}

func photograph(tab context.Context, name string) {
	if *screenshots == "" {
		return
	}
	png, err := chromedp.Run(tab, chromedp.FullScreenshot(100))
	must.Do(err)
	must.Do(os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
}
