package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/etcdlab/etcdlab/internal/words"
)

// ErrKept is Save's error when it has kept a file because the new one has no figures.
var ErrKept = errors.New("this run has no figures to replace it with")

// Save writes the file atomically: whenever the process dies, a reader finds either the old file or
// the new one, whole. It is cheap enough to call after every trial. A file without figures replaces
// only an empty file or another without figures; otherwise the error is [ErrKept].
func Save(path string, f File) error {
	text, err := f.JSON()
	if err != nil {
		return err
	}
	pending, err := stage(path)
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // Only matters after a failure, which is the error to report.
	if !f.hasFigures() && worthKeeping(path) {
		return fmt.Errorf("kept %s as it was: %w", path, ErrKept)
	}
	if _, err = pending.WriteString(text); err == nil {
		err = pending.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, withoutPath(err))
	}
	return nil
}

// hasFigures reports whether any case has a sample or a verdict.
func (f File) hasFigures() bool {
	return slices.ContainsFunc(f.Results, func(r Result) bool {
		for _, metric := range r.Metrics {
			if len(metric.Samples) > 0 {
				return true
			}
		}
		for _, check := range r.Checks {
			if check.Observed == Held || check.Observed == Violated {
				return true
			}
		}
		return false
	})
}

// worthKeeping includes a file that cannot be read, since a newer etcdlab may have written it.
func worthKeeping(path string) bool {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return false
	}
	f, err := Load(path)
	return err != nil || f.hasFigures()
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

// JSON returns the text of the result file. It has empty collections where Go would write null,
// so that scripts can loop over them.
func (f File) JSON() (string, error) {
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
	return words.JSON(f)
}
