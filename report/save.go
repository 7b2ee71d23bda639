package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// Save writes the file atomically: a reader finds the old one or the new one, whole.
func Save(path string, f File) error {
	text, err := f.json()
	if err != nil {
		return err
	}
	pending, err := stage(path)
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // Only matters after a failure, which is the error to report.
	if _, err = pending.WriteString(text); err == nil {
		err = pending.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, withoutPath(err))
	}
	return nil
}

// CheckWritable finds out whether Save would succeed, before there is anything to lose.
// It leaves nothing behind.
func CheckWritable(path string) error {
	pending, err := stage(path)
	if err != nil {
		return err
	}
	return pending.Cleanup()
}

// stage opens a temporary file beside path. A rename would replace a device, a link or a
// read-only file as readily as an old result, so it refuses those.
func stage(path string) (*renameio.PendingFile, error) {
	switch info, err := os.Lstat(path); {
	case path == "":
		return nil, errors.New("cannot write a file without a name")
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, fmt.Errorf("cannot write %s: %w", path, withoutPath(err))
	case info.IsDir():
		return nil, fmt.Errorf("cannot write %s: it is a folder; name a file in it", path)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("cannot write %s: it is a device, a pipe or a link; name a plain file", path)
	case info.Mode()&0o200 == 0:
		return nil, fmt.Errorf("cannot write %s: it is read-only", path)
	}
	folder := filepath.Dir(path)
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(folder), renameio.WithPermissions(0o644))
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: folder %s: %w", path, folder, withoutPath(err))
	}
	return pending, nil
}

// withoutPath drops a system call's name and path, which our messages have said better.
func withoutPath(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}

// json writes empty collections where Go would write null, so that scripts can loop over them.
func (f File) json() (string, error) {
	f.Schema = Schema
	f.Results = append([]Result{}, f.Results...)
	for i, result := range f.Results {
		metrics := map[string]Metric{}
		for name, metric := range result.Metrics {
			metric.Samples = append([]float64{}, metric.Samples...)
			metrics[name] = metric
		}
		f.Results[i].Metrics = metrics
		if result.Params == nil {
			f.Results[i].Params = Params{}
		}
		if result.Checks == nil {
			f.Results[i].Checks = map[string]Check{}
		}
	}
	return indentedJSON(f)
}

func indentedJSON(value any) (string, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return visible(out.String()), err
}
