package wire

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"regexp"

	"google.golang.org/grpc/status"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
)

var (
	errHTTP2 = errors.New("the connection goes on in HTTP/2")
	// olderPrefix matches the names that the gateway had before etcd 3.4.
	olderPrefix = regexp.MustCompile(`^/v3(alpha|beta)/`)
	fromJSON    = protojson.UnmarshalOptions{DiscardUnknown: true}
)

// exchange is one HTTP request and its response.
type exchange struct {
	call
	method *method // nil for what is not etcd's API, such as /version
	head   *http.Request
}

func (c *Conn) gatewayRequests(r *relay, in *bufio.Reader) error {
	for {
		r.progress()
		head, err := http.ReadRequest(in)
		if err != nil {
			return err
		}
		if head.Method == "PRI" {
			if _, err := in.Discard(len("SM\r\n\r\n")); err != nil {
				return err
			}
			return errHTTP2
		}
		e := &exchange{head: head}
		if m := methods()[olderPrefix.ReplaceAllString(head.URL.Path, "/v3/")]; m != nil && head.Method == http.MethodPost {
			e.method, e.unary = m, m.unary
		}
		c.mu.Lock()
		c.exchanges = append(c.exchanges, e)
		c.mu.Unlock()
		if err := readBody(in, head.TransferEncoding, head.ContentLength, func(body io.Reader) error { return e.requests(r, body) }); err != nil {
			return err
		}
	}
}

func (e *exchange) requests(r *relay, body io.Reader) error {
	if e.method == nil {
		return nil
	}
	none := true
	err := eachValue(r, body, func(value json.RawMessage) error {
		none = false
		request := e.method.request.New().Interface()
		if err := fromJSON.Unmarshal(value, request); err != nil {
			return err
		}
		return show(r, e.request(request))
	})
	if err == nil && none && e.unary { // the gateway takes no body for an empty request
		return show(r, e.request(e.method.request.New().Interface()))
	}
	return err
}

func (c *Conn) gatewayReplies(r *relay, in *bufio.Reader) error {
	for {
		r.progress()
		if _, err := r.peek(1); err != nil { // by then its request is known
			return err
		}
		c.mu.Lock()
		unanswered := c.exchanges
		c.mu.Unlock()
		if len(unanswered) == 0 {
			return errUndecodable
		}
		e := unanswered[0]
		start, refills := r.taken, r.refills
		head, err := http.ReadResponse(in, e.head)
		if err != nil || head.StatusCode == http.StatusSwitchingProtocols {
			return errUndecodable
		}
		if head.StatusCode < http.StatusOK { // "100 Continue", which the real response follows
			continue
		}
		c.mu.Lock()
		c.exchanges = c.exchanges[1:]
		c.mu.Unlock()
		if head.Body == http.NoBody {
			continue
		}
		err = readBody(in, head.TransferEncoding, head.ContentLength, func(body io.Reader) error { return e.replies(r, head, body) })
		// A response of which the client has had a part can only be broken off.
		if failure, madeUp := status.FromError(err); err != nil && madeUp && r.refills == refills && r.passed <= start {
			_ = r.replace(r.taken-start, unavailable(failure))
			r.ended = true
		}
		if err != nil {
			return err
		}
	}
}

// unavailable is the gateway's response to a call that etcd could not serve. It ends the connection.
func unavailable(failure *status.Status) []byte {
	body, _ := json.Marshal(map[string]any{"error": failure.Message(), "code": failure.Code(), "message": failure.Message()})
	return fmt.Appendf(nil, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", len(body), body)
}

func (e *exchange) replies(r *relay, head *http.Response, body io.Reader) error {
	if e.method == nil {
		return nil
	}
	if head.StatusCode != http.StatusOK {
		return e.failure(r, head, body)
	}
	return eachValue(r, body, func(value json.RawMessage) error {
		if !e.unary {
			var wrapped struct{ Result json.RawMessage }
			if err := json.Unmarshal(value, &wrapped); err != nil || wrapped.Result == nil { // a stream's last word may be an error
				return err
			}
			value = wrapped.Result
		}
		reply := e.method.reply.New().Interface()
		if err := fromJSON.Unmarshal(value, reply); err != nil {
			return err
		}
		return show(r, e.reply(reply))
	})
}

func (e *exchange) failure(r *relay, head *http.Response, body io.Reader) error {
	if !e.unary {
		return nil
	}
	var value json.RawMessage
	failure := new(statuspb.Status)
	if json.NewDecoder(body).Decode(&value) != nil || fromJSON.Unmarshal(value, failure) != nil || failure.Code == 0 {
		failure = &statuspb.Status{Code: int32(codes.Unknown), Message: head.Status}
	}
	if r.ended {
		return io.ErrUnexpectedEOF
	}
	return show(r, e.reply(failure))
}

// show gives the hook a message whose last byte has just been read.
func show(r *relay, m Message) error {
	m.Gateway = true
	return r.show(m, 1)
}

// readBody has read take what it wants of a body, and skips the rest. net/http's own body is no use
// here, because it waits for the trailer before it hands over the last bytes.
func readBody(in *bufio.Reader, encodings []string, length int64, read func(io.Reader) error) error {
	chunked := len(encodings) > 0
	var body io.Reader = in // without a length, it lasts as long as the connection
	if chunked {
		body = httputil.NewChunkedReader(in)
	} else if length >= 0 {
		body = io.LimitReader(in, length)
	}
	if err := read(byteByByte{body}); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, body)
	if err == nil && chunked {
		_, err = textproto.NewReader(in).ReadMIMEHeader()
	}
	return err
}

// eachValue calls handle as soon as the last byte of each JSON value has been read.
func eachValue(r *relay, body io.Reader, handle func(json.RawMessage) error) error {
	for decoder := json.NewDecoder(body); ; r.progress() {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) && !r.ended {
			return nil
		} else if err != nil {
			return err
		}
		if err := handle(value); err != nil {
			return err
		}
	}
}
