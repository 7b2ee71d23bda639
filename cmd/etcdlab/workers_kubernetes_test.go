package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/mattn/go-shellwords"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

const (
	manifests = "../../deploy"
	// resultFilter takes the result out of a pod's log, which has standard error in it too. The manual has the same.
	resultFilter = `/^{$/,/^}$/{/^[{} ]/p;}`
)

// kubernetes is a real API server and Job controller, without a scheduler or a kubelet.
type kubernetes struct {
	t        *testing.T
	programs string
	folder   string
}

func startKubernetes(t *testing.T, etcd secured) kubernetes {
	k, port := kubernetes{t, os.Getenv("ETCDLAB_TEST_KUBERNETES"), t.TempDir()}, freePort()
	k.serve("kube-apiserver", "--etcd-servers=http://"+labtest.Start(t, 1).Endpoints()[0],
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--secure-port="+port,
		"--tls-cert-file="+etcd.file("localhost.pem"), "--tls-private-key-file="+etcd.file("localhost.key"), "--client-ca-file="+etcd.file("ca.pem"),
		"--service-account-issuer=https://localhost", "--service-account-key-file="+etcd.file("root.pem"),
		"--service-account-signing-key-file="+etcd.file("root.key"), "--service-cluster-ip-range=10.0.0.0/24")
	k.kubectl("config", "set-cluster", "test", "--server=https://localhost:"+port, "--certificate-authority="+etcd.file("ca.pem"))
	k.kubectl("config", "set-credentials", "test", "--client-certificate="+etcd.file("root.pem"), "--client-key="+etcd.file("root.key"))
	k.kubectl("config", "set-context", "test", "--cluster=test", "--user=test", "--namespace=bench")
	k.kubectl("config", "use-context", "test")
	labtest.Eventually(t, "the API server is ready", func() bool { return k.command("kubectl", "get", "--raw=/readyz").Run() == nil })
	k.serve("kube-controller-manager", "--kubeconfig="+k.config(), "--controllers=job", "--leader-elect=false", "--secure-port=0")
	k.kubectl("create", "namespace", "bench")
	k.kubectl("label", "namespace", "bench", "pod-security.kubernetes.io/enforce=restricted")
	k.kubectl("create", "serviceaccount", "default")
	return k
}

func (k kubernetes) config() string { return filepath.Join(k.folder, "kubeconfig") }

// command knows of no other cluster than the test's.
func (k kubernetes) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(k.t.Context(), filepath.Join(k.programs, name), args...)
	cmd.Env = []string{"KUBECONFIG=" + k.config(), "HOME=" + k.folder}
	return cmd
}

func (k kubernetes) serve(name string, args ...string) {
	cmd, log := k.command(name, args...), new(output)
	cmd.Stderr = log
	must.Do(cmd.Start())
	k.t.Cleanup(func() {
		if _ = cmd.Wait(); k.t.Failed() {
			text := log.String()
			k.t.Logf("the end of the log of %s:\n%s", name, text[max(0, len(text)-1500):])
		}
	})
}

func (k kubernetes) kubectl(args ...string) string {
	k.t.Helper()
	out, err := k.command("kubectl", args...).CombinedOutput()
	if err != nil {
		k.t.Fatalf("kubectl %v: %v\n%s", args, err, out)
	}
	return string(out)
}

type pod struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Spec struct {
		SecurityContext struct{ RunAsUser, RunAsGroup, FSGroup int }
		Containers      []struct {
			Args []string
			Env  []struct {
				Name, Value string
				ValueFrom   struct {
					FieldRef     *struct{ FieldPath string }
					SecretKeyRef *struct{ Name, Key string }
				}
			}
			VolumeMounts []struct{ Name, MountPath string }
		}
		Volumes []struct {
			Name   string
			Secret *struct {
				SecretName  string
				DefaultMode os.FileMode
			}
		}
	}
}

func (k kubernetes) pods() []pod {
	var list struct{ Items []pod }
	must.Do(json.Unmarshal([]byte(k.kubectl("get", "pods", "--output=json")), &list))
	return list.Items
}

func (k kubernetes) secret(name string) map[string][]byte {
	var secret struct{ Data map[string][]byte }
	must.Do(json.Unmarshal([]byte(k.kubectl("get", "secret", name, "--output=json")), &secret))
	return secret.Data
}

// image is an unpacked container image.
type image struct {
	root   string
	Config struct{ Entrypoint, Env []string }
}

func unpackImage(t *testing.T) image {
	folder, unpacked := t.TempDir(), image{root: t.TempDir()}
	must.Get(exec.Command("tar", "-xf", os.Getenv("ETCDLAB_TEST_IMAGE"), "-C", folder).Output())
	var manifest []struct {
		Config string
		Layers []string
	}
	must.Do(json.Unmarshal(must.Get(os.ReadFile(filepath.Join(folder, "manifest.json"))), &manifest))
	must.Do(json.Unmarshal(must.Get(os.ReadFile(filepath.Join(folder, manifest[0].Config))), &unpacked))
	for _, layer := range manifest[0].Layers {
		must.Get(exec.Command("tar", "-xpzf", filepath.Join(folder, layer), "-C", unpacked.root).Output())
	}
	must.Do(os.Chmod(unpacked.root, 0o755))
	return unpacked
}

// startPod does a kubelet's work. The container is the first process of its namespaces, runs as the
// pod's user on the image's read-only files, and sees only the variables and volumes of its spec.
func (k kubernetes) startPod(p pod, from image) *program {
	container, user := p.Spec.Containers[0], p.Spec.SecurityContext
	mounts := map[string]string{"/dev/null": "/dev/null", "/etc/hosts": filepath.Join(k.folder, "hosts")}
	must.Do(os.WriteFile(mounts["/etc/hosts"], []byte("127.0.0.1 localhost\n"), 0o644))
	for _, mount := range container.VolumeMounts {
		folder := k.t.TempDir()
		mounts[mount.MountPath] = must.Get(folder, os.Chmod(folder, 0o777))
		for _, volume := range p.Spec.Volumes {
			if volume.Name == mount.Name && volume.Secret != nil {
				for key, content := range k.secret(volume.Secret.SecretName) {
					path := filepath.Join(folder, key)
					must.Do(cmp.Or(os.WriteFile(path, content, volume.Secret.DefaultMode), os.Chown(path, 0, user.FSGroup)))
				}
			}
		}
	}
	script := "mkdir -p proc dev etc; touch dev/null etc/hosts; "
	for _, mount := range container.VolumeMounts {
		script += fmt.Sprintf("mkdir -p .%s; ", mount.MountPath)
	}
	script += `mount --bind -o ro "$PWD" "$PWD"; cd "$PWD"; mount -t proc proc proc; `
	for target, source := range mounts {
		script += fmt.Sprintf("mount --bind '%s' .%s; ", source, target)
	}
	script += `hostname "$0"; exec "$@" 2>&1`

	command := []string{"unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--wd", from.root, "sh", "-ec", script, p.Metadata.Name, "env", "-i"}
	command = append(command, from.Config.Env...)
	var references []string
	for _, variable := range container.Env {
		value := variable.Value
		if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			value = string(k.secret(ref.Name)[ref.Key])
		} else if ref := variable.ValueFrom.FieldRef; ref != nil {
			value = p.Metadata.Labels[strings.Split(ref.FieldPath, "'")[1]]
		}
		command, references = append(command, variable.Name+"="+value), append(references, "$("+variable.Name+")", value)
	}
	command = append(command, must.Get(exec.LookPath("chroot")), fmt.Sprintf("--userspec=%d:%d", user.RunAsUser, user.RunAsGroup), "--groups="+strconv.Itoa(user.FSGroup), ".")
	command = append(command, from.Config.Entrypoint...)
	for _, arg := range container.Args {
		command = append(command, strings.NewReplacer(references...).Replace(arg))
	}
	return startCommand(k.t, k.t.TempDir(), command)
}

func (k kubernetes) applyJob() []pod {
	k.kubectl("apply", "--warnings-as-errors", "--filename", manifests)
	count := must.Get(strconv.Atoi(k.kubectl("get", "job/etcdlab", "--output=jsonpath={.spec.completions}")))
	labtest.Eventually(k.t, "the Job has made all its pods at once", func() bool { return len(k.pods()) == count })
	return k.pods()
}

func (k kubernetes) setPhase(p pod, phase string) {
	k.kubectl("patch", "pod", p.Metadata.Name, "--subresource=status", "--patch", `{"status":{"phase":"`+phase+`"}}`)
}

func manyHostsPage() string { return string(must.Get(os.ReadFile("../../docs/many-hosts.md"))) }

func (k kubernetes) awaitEndAsTheManualDoes() {
	line := regexp.MustCompile(`(?m)^kubectl (wait [^#\n]*)`).FindStringSubmatch(manyHostsPage())[1]
	k.kubectl(must.Get(shellwords.Parse(line))...)
}

func TestJobRunsOnKubernetes(t *testing.T) {
	needEngine(t, "kubernetes")
	etcd := startSecured(t, func(config string) {
		t.Cleanup(must.Get(embed.StartEtcd(must.Get(embed.ConfigFromFile(config)))).Close)
	})
	k, from := startKubernetes(t, etcd), unpackImage(t)
	if out, err := k.command("kubectl", "run", "careless", "--image=none").CombinedOutput(); err == nil || !strings.Contains(string(out), "restricted") {
		t.Fatalf("the namespace does not enforce the restricted level: %s", out)
	}
	// The certificate is of nobody whom etcd knows, so the password has to arrive too.
	k.kubectl("create", "secret", "generic", "etcdlab", "--from-literal=endpoints=https://"+etcd.endpoint, "--from-literal=prefix=team",
		"--from-literal=user=worker", "--from-literal=password="+password,
		"--from-file=ca.crt="+etcd.file("ca.pem"), "--from-file=tls.crt="+etcd.file("nobody.pem"), "--from-file=tls.key="+etcd.file("nobody.key"))

	pods := k.applyJob()
	var running []*program
	for _, p := range pods {
		running = append(running, k.startPod(p, from))
	}
	var printed []string
	for i, p := range running {
		filter := exec.Command("sed", "-n", resultFilter)
		filter.Stdin = strings.NewReader(p.expect(exitOK).stdout.String())
		printed = append(printed, string(must.Get(filter.Output())))
		k.setPhase(pods[i], "Succeeded")
	}
	k.awaitEndAsTheManualDoes()
	k.kubectl("wait", "--for=condition=Complete", "job/etcdlab")
	for _, result := range sameResults(t, printed) {
		expectChecks(t, result, report.Held, "etcd's revisions", "mutual_exclusion", "fifo")
	}
	page := start(t, "report", etcd.write("run.json", []byte(printed[0])), "--format=html").expect(exitOK).stdout.String()
	for _, p := range pods {
		if !strings.Contains(page, p.Metadata.Name) {
			t.Errorf("the report has no share for %s", p.Metadata.Name)
		}
	}
	if left := must.Get(etcd.root.Get(labtest.Context(t), "", clientv3.WithPrefix())).Kvs; len(left) > 0 {
		t.Errorf("left %v", left)
	}
	if !strings.Contains(manyHostsPage(), resultFilter) {
		t.Error("the manual takes the result out of the log in another way")
	}

	// A cluster without TLS needs only the two required keys.
	k.kubectl("delete", "--filename", manifests)
	k.kubectl("delete", "pods", "--all") // No garbage collector runs here.
	k.kubectl("delete", "secret", "etcdlab")
	plain := regexp.MustCompile(`kubectl (create secret .*=http://)\S+( [^#\n]*)`).FindStringSubmatch(manyHostsPage())
	k.kubectl(strings.Fields(plain[1] + labtest.Shared().Endpoints()[0] + plain[2])...)
	pods, running = k.applyJob(), nil
	for _, p := range pods {
		running = append(running, k.startPod(p, from))
	}
	for _, p := range running {
		p.expect(exitOK)
	}

	// One failed worker fails the Job, which therefore replaces none.
	k.setPhase(pods[0], "Failed")
	k.awaitEndAsTheManualDoes()
	k.kubectl("wait", "--for=condition=Failed", "job/etcdlab")
}
