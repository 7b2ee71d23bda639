package report

import (
	_ "embed"
	"html/template"
	"strings"

	"github.com/etcdlab/etcdlab/report/internal/chart"
)

var (
	//go:embed page.html.tmpl
	pageSource string
	//go:embed page.css
	pageStyle string

	page = template.Must(template.New("page").Funcs(template.FuncMap{
		"style": func() template.CSS { return chart.Style() + template.CSS(pageStyle) },
	}).Parse(pageSource))
)

// html sets the document as one page that needs no script and no other file.
func (d document) html() (string, error) {
	var out strings.Builder
	err := page.Execute(&out, d)
	return visible(out.String()), err
}
