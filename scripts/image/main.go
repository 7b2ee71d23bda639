// Command image packs a static etcdlab binary into a container image, without a container engine.
// It is a module of its own, so that programs that import etcdlab's libraries do not inherit its dependencies.
package main

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	program = "usr/local/bin/etcdlab"
	// user is a number, since Kubernetes cannot tell that a name is not root.
	user = "65532:65532"
)

func main() {
	binary := flag.String("binary", "", "the etcdlab to pack, built for Linux without cgo")
	arch := flag.String("arch", "", "the binary's GOARCH")
	tag := flag.String("tag", "", "the image's name")
	out := flag.String("out", "", "the archive to write")
	push := flag.Bool("push", false, "also push the image, with the credentials that docker login stored")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*binary, *arch, *tag, *out, *push); err != nil {
		log.Fatal("image: ", err)
	}
}

func run(binary, arch, tagText, out string, push bool) error {
	tag, err := name.NewTag(tagText)
	if err != nil {
		return err
	}
	image, err := build(binary, arch)
	if err != nil {
		return err
	}
	if err := save(image, tag, out); err != nil {
		return err
	}
	fmt.Printf("wrote %s to %s\n", tag, out)
	if push {
		return remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}
	return nil
}

// build has no base image and no time stamps, so the same binary always gives the same digest.
func build(binary, arch string) (v1.Image, error) {
	content, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	for _, header := range []*tar.Header{
		{Name: "tmp/", Mode: 0o1777}, {Name: "usr/", Mode: 0o755}, {Name: "usr/local/", Mode: 0o755}, {Name: "usr/local/bin/", Mode: 0o755},
		{Name: program, Mode: 0o755, Size: int64(len(content))},
	} {
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	if _, err := archive.Write(content); err != nil {
		return nil, err
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/" + program}, User: user, Env: []string{"PATH=/usr/local/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// save writes an OCI image layout as one tar archive, with the extra manifest that "docker load" wants.
func save(image v1.Image, tag name.Tag, out string) error {
	folder, err := os.MkdirTemp("", "etcdlab-image-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	index, err := layout.Write(folder, empty.Index)
	if err != nil {
		return err
	}
	if err := index.AppendImage(image, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag.String()})); err != nil {
		return err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	forDocker, err := json.Marshal(tarball.Manifest{{
		Config: blob(manifest.Config), RepoTags: []string{tag.String()}, Layers: []string{blob(manifest.Layers[0])},
	}})
	if err != nil {
		return err
	}
	if err := index.WriteFile("manifest.json", forDocker, 0o644); err != nil {
		return err
	}
	file, err := os.Create(out)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(file)
	return errors.Join(archive.AddFS(os.DirFS(folder)), archive.Close(), file.Close())
}
