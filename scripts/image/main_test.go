package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSavedAndPushedImagesAreValidAndRunTheBinaryAsNonRoot(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	folder, tag := t.TempDir(), server.Listener.Addr().String()+"/etcdlab:test"
	t.Setenv("HOME", folder) // The user's own registry logins play no part.
	t.Setenv("DOCKER_CONFIG", folder)
	binary, out := filepath.Join(folder, "binary"), filepath.Join(folder, "image.tar")
	must(0, os.WriteFile(binary, []byte("the program"), 0o600))
	must(0, run(binary, "arm64", tag, out, true))

	for _, image := range []v1.Image{must(tarball.ImageFromPath(out, nil)), must(remote.Image(must(name.NewTag(tag))))} {
		if err := validate.Image(image); err != nil {
			t.Error(err)
		}
		config := must(image.ConfigFile())
		if config.Config.User != "65532:65532" || config.Architecture != "arm64" {
			t.Errorf("got %+v", config)
		}
		files := tar.NewReader(mutate.Extract(image))
		header := must(files.Next())
		for "/"+header.Name != config.Config.Entrypoint[0] {
			header = must(files.Next())
		}
		if content := string(must(io.ReadAll(files))); content != "the program" || header.Mode != 0o755 {
			t.Errorf("the entry point is %q, with mode %o", content, header.Mode)
		}
	}
}
