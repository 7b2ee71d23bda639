package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/term"
)

// connectionFlags adds --endpoints and etcdctl's credential flags to a command. Once they are
// parsed, the function that it returns yields the argument for clientv3.NewClientConfig: endpoints
// as host:port or unix:path, or none if the flag was left out. No variable chooses them, since an inherited
// ETCDCTL_ENDPOINTS must never aim us at somebody's production cluster.
func connectionFlags(cmd *cobra.Command, endpointsUsage string) func() (clientv3.ConfigSpec, error) {
	c := &connection{cmd: cmd, credentials: pflag.NewFlagSet("", pflag.ContinueOnError)}
	cmd.Flags().Func("endpoints", endpointsUsage, c.addEndpoints)
	flags := c.credentials
	flags.SortFlags = false
	flags.StringVar(&c.secure.Cacert, "cacert", "", "trust the CA in this `file` (or ETCDCTL_CACERT)")
	flags.StringVar(&c.secure.Cert, "cert", "", "show the client certificate in this `file` (or ETCDCTL_CERT)")
	flags.StringVar(&c.secure.Key, "key", "", "read that certificate's key from this `file` (or ETCDCTL_KEY)")
	flags.BoolVar(&c.secure.InsecureSkipVerify, "insecure-skip-tls-verify", false, "accept any certificate from etcd")
	flags.StringVar(&c.auth.Username, "user", "", "log in as this `name[:password]` (or ETCDCTL_USER)")
	flags.StringVar(&c.auth.Password, "password", "", "log in with this `password` (or ETCDCTL_PASSWORD, or else a prompt)")
	cmd.Flags().AddFlagSet(flags)
	return c.spec
}

type connection struct {
	cmd         *cobra.Command
	credentials *pflag.FlagSet

	addresses []string
	scheme    string // empty leaves it to the credentials whether to use TLS
	secure    clientv3.SecureConfig
	auth      clientv3.AuthConfig
}

func (c *connection) addEndpoints(list string) error {
	for endpoint := range strings.SplitSeq(list, ",") {
		scheme, address, err := parseEndpoint(strings.TrimSpace(endpoint))
		if err != nil {
			return err
		}
		if scheme != "" && c.scheme != "" && c.scheme != scheme {
			return errors.New("one client cannot mix http:// with https:// or unixs://")
		}
		c.scheme = cmp.Or(scheme, c.scheme)
		if !slices.Contains(c.addresses, address) {
			c.addresses = append(c.addresses, address)
		}
	}
	return nil
}

// parseEndpoint returns "https" as the scheme of an endpoint that demands TLS, and "http" for one that
// rules it out. A socket's address is spelled as etcd's client passes it to a dialer.
func parseEndpoint(endpoint string) (scheme, address string, err error) {
	scheme, rest, _ := strings.Cut(endpoint, ":")
	if scheme == "unix" || scheme == "unixs" {
		path := strings.TrimPrefix(rest, "//")
		if path == "" {
			return "", "", fmt.Errorf("%q names no socket; give one such as unix:///run/etcd.sock", endpoint)
		} else if filepath.IsAbs(path) {
			path = "//" + path
		}
		return map[string]string{"unixs": "https"}[scheme], "unix:" + path, nil
	}
	address = strings.TrimSuffix(endpoint, "/")
	if (scheme == "http" || scheme == "https") && strings.HasPrefix(rest, "//") {
		address = strings.TrimPrefix(address, scheme+"://")
	} else {
		scheme = ""
	}
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || host == "" {
		return "", "", fmt.Errorf("%q is no address; give host:port, such as 127.0.0.1:2379, or unix://PATH", endpoint)
	}
	return scheme, address, nil
}

func (c *connection) spec() (spec clientv3.ConfigSpec, err error) {
	if len(c.addresses) == 0 {
		c.credentials.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				err = fmt.Errorf("--%s is for a running cluster; name one with --endpoints", flag.Name)
			}
		})
		return spec, err
	}
	if err := c.readVariables(); err != nil {
		return spec, err
	}
	spec.Endpoints = c.addresses
	if spec.Secure, err = c.tls(); err != nil {
		return spec, err
	}
	spec.Auth, err = c.login()
	return spec, err
}

// readVariables gives each flag that was left out the value of etcdctl's variable for it.
func (c *connection) readVariables() (err error) {
	c.credentials.VisitAll(func(flag *pflag.Flag) {
		name := "ETCDCTL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed && flag.Value.Set(value) != nil {
			err = fmt.Errorf("%s must be true or false", name)
		}
	})
	return err
}

// tls returns nil for plain text.
func (c *connection) tls() (*clientv3.SecureConfig, error) {
	switch {
	case c.scheme == "http" && slices.ContainsFunc([]string{"cacert", "cert", "key"}, c.credentials.Changed):
		return nil, errors.New("http:// is plain text, and would ignore the certificates; write https://")
	case c.scheme == "http", c.scheme == "" && c.secure == clientv3.SecureConfig{}:
		return nil, nil
	case (c.secure.Cert == "") != (c.secure.Key == ""):
		return nil, errors.New("a client certificate needs both --cert and --key")
	}
	if _, err := clientv3.NewClientConfig(&clientv3.ConfigSpec{Secure: &c.secure}, nil); err != nil {
		return nil, fmt.Errorf("cannot use the files of --cacert, --cert and --key: %w", err)
	}
	return &c.secure, nil
}

// login returns nil if there is no user.
func (c *connection) login() (_ *clientv3.AuthConfig, err error) {
	auth, given := c.auth, c.credentials.Changed
	// As with etcdctl, a name may hold a colon if the password is given separately. But a password
	// from a variable is not meant for a --user that overrides the variable's user.
	overrides := given("user") && !given("password") && os.Getenv("ETCDCTL_USER") != ""
	if name, password, both := strings.Cut(auth.Username, ":"); both && (auth.Password == "" || overrides) {
		auth.Username, auth.Password = name, password
	}
	switch {
	case auth.Username == "" && given("password"):
		return nil, errors.New("--password needs --user")
	case auth.Username == "":
		return nil, nil
	case auth.Password == "":
		auth.Password, err = askPassword(c.cmd)
	}
	return &auth, err
}

func askPassword(cmd *cobra.Command) (string, error) {
	missing := errors.New("the user needs a password; set ETCDCTL_PASSWORD, or type it at a terminal")
	terminal := int(os.Stdin.Fd())
	echoing, err := term.GetState(terminal)
	if err != nil {
		return "", missing
	}
	defer func() { _ = term.Restore(terminal, echoing) }() // Ctrl-C leaves the reader waiting
	cmd.PrintErr("Password: ")
	defer cmd.PrintErrln()
	typed := make(chan []byte, 1)
	go func() {
		password, _ := term.ReadPassword(terminal)
		typed <- password
	}()
	select {
	case password := <-typed:
		if len(password) == 0 {
			return "", missing
		}
		return string(password), nil
	case <-cmd.Context().Done():
		return "", context.Cause(cmd.Context())
	}
}
