package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/lab/dial"
)

// Diagnose turns the failure of a client's first request into its cause and the way out.
func Diagnose(ctx context.Context, spec clientv3.ConfigSpec, err error) error {
	if a := (access{ConfigSpec: spec}); !a.answers(ctx, probeLimit) {
		return a.diagnose(ctx)
	}
	return explain(err)
}

// answers reports whether a request gets through to etcd, if only to be refused.
func (a access) answers(ctx context.Context, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	a.Auth = nil // a login would wait for a connection, rather than fail with it
	client, err := a.connect(ctx)
	if err != nil {
		return false
	}
	defer client.Close()
	_, err = pb.NewClusterClient(client.ActiveConnection()).MemberList(ctx, &pb.MemberListRequest{})
	return ctx.Err() == nil && status.Code(err) != codes.Unavailable && status.Code(err) != codes.DeadlineExceeded
}

// diagnose says why the first endpoint does not answer. gRPC tells that only as text that varies
// with the timing, so this goes through the steps itself.
func (a access) diagnose(ctx context.Context) error {
	config, err := a.config()
	if err != nil {
		return err
	}
	dialling, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	conn, err := dial.Endpoint(dialling, a.Endpoints[0])
	if errors.Is(err, dial.ErrProxy) {
		return err
	} else if _, unknownName := errors.AsType[*net.DNSError](err); unknownName {
		return errors.New("cannot connect to etcd: the host name does not resolve")
	} else if err != nil {
		return errNoConnection
	}
	defer conn.Close()
	host := (&url.URL{Host: dial.Authority(a.Endpoints[0])}).Hostname()
	err = handshake(conn, host, cmp.Or(config.TLS, &tls.Config{}))

	distrust, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	alert, _ := errors.AsType[*net.OpError](err)
	rejected := alert != nil && alert.Op == "remote error"
	switch {
	case config.TLS == nil && (err == nil || distrusted || rejected):
		return errors.New("etcd speaks TLS there, not plain text: write https:// before the address, and give --cacert")
	case distrusted:
		return explainDistrust(distrust)
	case rejected && a.Secure.Cert == "":
		return fmt.Errorf("etcd wants a client certificate (%w): give --cert and --key", alert.Err)
	case rejected:
		return fmt.Errorf("etcd rejects the client certificate (%w): give a valid --cert from a CA that it trusts", alert.Err)
	case config.TLS != nil && (access{ConfigSpec: clientv3.ConfigSpec{Endpoints: a.Endpoints}}).answers(ctx, probeLimit):
		return errors.New("etcd speaks plain text there, not TLS: write http:// before the address")
	default:
		return errNoAnswer
	}
}

// handshake also reads, because under TLS 1.3 a client learns only then that it was turned away.
func handshake(conn net.Conn, host string, config *tls.Config) error {
	config.ServerName, config.NextProtos = host, []string{"h2"}
	secured := tls.Client(conn, config)
	_ = secured.SetDeadline(time.Now().Add(probeLimit))
	_, err := secured.Read(make([]byte, 1))
	return err
}

func explainDistrust(err *tls.CertificateVerificationError) error {
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return errors.New("etcd's certificate is from an unknown CA: give the one that signed it as --cacert")
	}
	if _, misnamed := errors.AsType[x509.HostnameError](err); misnamed {
		return fmt.Errorf("etcd's certificate is for another name (%w): use that one in --endpoints", err.Err)
	}
	return fmt.Errorf("etcd's certificate is not valid: %w", err.Err)
}
