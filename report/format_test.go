package report

import (
	"strings"
	"testing"
)

func TestTable(t *testing.T)    { golden(t, "sample.txt", draw(t, FormatTable, sample())) }
func TestMarkdown(t *testing.T) { golden(t, "sample.md", draw(t, FormatMarkdown, sample())) }

func TestUnknownFormatListsTheValidOnes(t *testing.T) {
	var format Format
	if err := format.Set("xml"); err == nil || !strings.Contains(err.Error(), "table, markdown, json") {
		t.Errorf("got %v", err)
	}
}
