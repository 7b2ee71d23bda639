package render

import (
	_ "embed"
	"html/template"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report/render/internal/chart"
)

var (
	//go:embed page.html.tmpl
	pageSource string
	//go:embed page.css
	pageStyle string

	page = template.Must(template.New("page").Funcs(template.FuncMap{
		"verbatim": func(text string) string { return strings.Join(verbatim(text), "\n") },
		"style":    func() template.CSS { return chart.Style() + template.CSS(pageStyle) },
	}).Parse(pageSource))
)

// html lays the document out as one page that needs no script and no other file.
func (d document) html() (string, error) {
	var out strings.Builder
	err := page.Execute(&out, d)
	return words.Visible(out.String()), err
}
