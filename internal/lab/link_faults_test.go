package lab_test

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/link"
	"github.com/etcdlab/etcdlab/internal/must"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// echoLink returns a link to a server that sends back what it gets, and a way to connect through it.
func echoLink(t testing.TB) (*link.Link, func() net.Conn) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
		}
	}()
	link := must.Get(labtest.Sandbox(t).Link(listener.Addr().String()))
	return link, func() net.Conn {
		conn := must.Get(net.Dial("tcp", link.Endpoints()[0]))
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		return conn
	}
}

func bounce(conn net.Conn, text string) error {
	go func() { _, _ = io.WriteString(conn, text) }()
	back := make([]byte, len(text))
	if _, err := io.ReadFull(conn, back); err != nil {
		return err
	}
	if string(back) != text {
		return errors.New("other bytes came back")
	}
	return nil
}

// recorder is a connection that keeps what is written, and has nothing to read.
type recorder struct {
	net.Conn
	Writer io.Writer
}

func (r recorder) Write(p []byte) (int, error) { return r.Writer.Write(p) }
func (recorder) Read([]byte) (int, error)      { return 0, io.EOF }

func broke(err error) bool { return err != nil && !errors.Is(err, os.ErrDeadlineExceeded) }

func works(t testing.TB, conn net.Conn) net.Conn {
	t.Helper()
	if err := bounce(conn, "hello"); err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestResetBreaksOnlyOpenConnections(t *testing.T) {
	t.Parallel()
	link, dial := echoLink(t)
	if link.Reset(); link.Held() || link.Used() {
		t.Error("a link that nobody has used claims otherwise")
	}
	open := works(t, dial())
	link.Reset()
	if err := bounce(open, "hello"); !broke(err) || !link.Held() || !link.Used() {
		t.Errorf("%v, landed: %t, used: %t", err, link.Held(), link.Used())
	}
	_ = works(t, dial()).Close()
	labtest.Eventually(t, "the link has let go of closed connections", func() bool { link.Reset(); return !link.Held() })
}

func TestForgottenConnectionStaysSilent(t *testing.T) {
	t.Parallel()
	link, dial := echoLink(t)
	link.Delay(time.Millisecond)
	open := works(t, dial())
	link.Forget()
	link.Resume()
	if works(t, dial()); link.Held() {
		t.Error("the fault claims to have landed on a new connection")
	}
	must.Get(io.WriteString(open, "hello"))
	labtest.Eventually(t, "traffic is lost", link.Held)
	_ = open.SetDeadline(time.Now().Add(200 * time.Millisecond))
	if _, err := open.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("reading gave %v", err)
	}
}

func TestRefusalLastsUntilResume(t *testing.T) {
	t.Parallel()
	link, dial := echoLink(t)
	open := works(t, dial())
	link.Refuse()
	if err := bounce(open, "hello"); !broke(err) || !link.Held() {
		t.Errorf("an open connection: %v, landed: %t", err, link.Held())
	}
	conn, err := net.Dial("tcp", link.Endpoints()[0])
	if err == nil { // the reset may come either side of this
		defer conn.Close()
		err = bounce(conn, "hello")
	}
	if !broke(err) {
		t.Errorf("a new connection: %v", err)
	}
	link.Resume()
	works(t, dial())
}

func TestTapOnALinkInUseSaysThatItsViewHasGaps(t *testing.T) {
	t.Parallel()
	link, dial := echoLink(t)
	works(t, dial())
	if link.Tap(wire.Join()); !link.Opaque() {
		t.Error("the link claims to see all")
	}
}

// BenchmarkLinkDelay reports the median round trip, to set beside twice the delay.
func BenchmarkLinkDelay(b *testing.B) {
	for _, delay := range []time.Duration{0, 500 * time.Microsecond, time.Millisecond, 5 * time.Millisecond} {
		b.Run(delay.String(), func(b *testing.B) {
			link, dial := echoLink(b)
			link.Delay(delay)
			conn := dial()
			var took []time.Duration
			for b.Loop() {
				began := time.Now()
				works(b, conn)
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)/2].Microseconds()), "µs/median")
		})
	}
}

func BenchmarkLinkThroughput(b *testing.B) {
	text := strings.Repeat("v", 64<<20)
	for _, delay := range []time.Duration{0, time.Millisecond, 20 * time.Millisecond} {
		b.Run(delay.String(), func(b *testing.B) {
			link, dial := echoLink(b)
			link.Delay(delay)
			conn := dial()
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if err := bounce(conn, text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
