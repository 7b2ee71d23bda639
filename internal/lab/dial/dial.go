// Package dial opens a plain connection to an endpoint of etcd by the same route as etcdctl: to a Unix
// socket, through the proxy that HTTPS_PROXY and NO_PROXY choose, or directly.
//
// An endpoint is host:port, unix:///absolute/path or unix:relative/path. gRPC's clients find the route
// by themselves, so this is for everything else.
package dial

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// ErrProxy marks a failure to get through the proxy.
var ErrProxy = errors.New("the proxy of HTTPS_PROXY does not lead to etcd (to bypass it, add etcd's host to NO_PROXY)")

// Endpoint connects to an endpoint. ctx bounds only that.
func Endpoint(ctx context.Context, endpoint string) (net.Conn, error) {
	if socket, ok := socketOf(endpoint); ok {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	// gRPC obeys HTTPS_PROXY for plain text too.
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: endpoint}})
	if err != nil {
		return nil, ErrProxy // The error quotes the variable, which may hold a password.
	}
	if proxy == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", endpoint)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "443")))
	if err != nil {
		return nil, fmt.Errorf("%w: it cannot be reached", ErrProxy)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	tunnel, err := openTunnel(conn, endpoint, proxy.User)
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: %w", ErrProxy, err)
	}
	return tunnel, nil
}

// Authority returns the name that etcd's client expects in the endpoint's certificate, with the port
// if there is one. For a socket that is the name of its file.
func Authority(endpoint string) string {
	if socket, ok := socketOf(endpoint); ok {
		return path.Base(socket)
	}
	return endpoint
}

func socketOf(endpoint string) (_ string, ok bool) {
	socket, ok := strings.CutPrefix(endpoint, "unix:")
	return strings.TrimPrefix(socket, "//"), ok
}

func openTunnel(conn net.Conn, endpoint string, user *url.Userinfo) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: endpoint}, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	replies := bufio.NewReader(conn)
	_ = request.Write(conn) // If this fails, so does the read.
	// The body is the tunnel, so it is not closed.
	response, err := http.ReadResponse(replies, request) //nolint:bodyclose
	if err != nil {
		return nil, errors.New("it does not answer")
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers with status %d", response.StatusCode)
	}
	return tunnel{conn, replies}, nil
}

// tunnel keeps the bytes of etcd's that were read along with the proxy's answer.
type tunnel struct {
	net.Conn
	replies *bufio.Reader
}

func (t tunnel) Read(p []byte) (int, error) { return t.replies.Read(p) }
