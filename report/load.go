package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/etcdlab/etcdlab/internal/words"
)

// Load reads a result file. Its error says whether the file is empty, cut short, somebody else's,
// too new, too large or damaged.
func Load(path string) (File, error) {
	f, err := load(path)
	if err != nil {
		return File{}, fmt.Errorf("cannot read %s: %w", words.OneLine(path), withoutPath(err))
	}
	return f, nil
}

func load(path string) (File, error) {
	source, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer source.Close()
	data, err := io.ReadAll(io.LimitReader(source, maxFileSize+1))
	if err != nil {
		return File{}, err
	}
	if len(data) > maxFileSize {
		return File{}, fmt.Errorf("it is larger than the limit of %d MiB", maxFileSize>>20)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return File{}, err
	}
	return parse(data)
}

var errForeign = errors.New("it is not an etcdlab result file; make one with --out")

func parse(data []byte) (File, error) {
	// The schema comes first, since a newer file may not fit these types at all.
	var head struct {
		Schema  int        `json:"schema"`
		Results []struct{} `json:"results"`
	}
	err := json.NewDecoder(bytes.NewReader(data)).Decode(&head)
	_, malformed := errors.AsType[*json.SyntaxError](err)
	switch {
	case errors.Is(err, io.EOF):
		return File{}, errors.New("it is empty")
	case !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")):
		return File{}, errForeign
	case errors.Is(err, io.ErrUnexpectedEOF):
		return File{}, errors.New("it is truncated; copy or measure it again")
	case malformed:
		return File{}, damaged(data, err)
	case head.Schema > Schema:
		return File{}, fmt.Errorf("it has schema %d, newer than this etcdlab's %d; update etcdlab", head.Schema, Schema)
	case head.Results == nil || head.Schema < 1 && err == nil:
		return File{}, errForeign
	}
	if err := within(maxCases, len(head.Results), "cases"); err != nil {
		return File{}, err
	}
	var f File
	if err := json.Unmarshal(data, &f); err != nil {
		return File{}, damaged(data, err)
	}
	f.migrate()
	return f, cmp.Or(refuseNullSamples(data), f.validate())
}

// refuseNullSamples looks again, because encoding/json reads null as a measurement of zero.
func refuseNullSamples(data []byte) error {
	var f struct {
		Results []struct {
			Metrics map[string]struct{ Samples []*float64 }
		}
	}
	if err := json.Unmarshal(data, &f); err != nil {
		return damaged(data, err)
	}
	for i, result := range f.Results {
		for name, metric := range result.Metrics {
			if slices.Contains(metric.Samples, nil) {
				return fmt.Errorf("it is damaged: result %d: metric %q has a sample that is not a number", i+1, name)
			}
		}
	}
	return nil
}

// damaged names the line where it can.
func damaged(data []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:max(0, offset-1)], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is damaged at line %d: %w", line(syntax.Offset), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("it is damaged at line %d: %q cannot hold this %s", line(mismatch.Offset), mismatch.Field, mismatch.Value)
	}
	return fmt.Errorf("it is damaged: %s", words.OneLine(err.Error()))
}
