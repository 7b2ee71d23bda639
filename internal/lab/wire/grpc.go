package wire

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc/status"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	frameHeaderSize   = 9
	messageHeaderSize = 5 // a flag for compression, and a length
	// maxFrame also bounds a list of headers and their table. No etcd accepts more.
	maxFrame = 1 << 20
)

// stream is one gRPC call. Each direction has the start of its next message to itself.
type stream struct {
	call
	method                 *method
	partRequest, partReply []byte
	// failed is set once a hook has answered the call with an error. The rest of etcd's answer is dropped.
	failed bool
}

func (c *Conn) grpcRequests(r *relay) error {
	return c.eachFrame(r, func(frame http2.Frame, s *stream) error {
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			m := methods()[frame.PseudoValue("path")]
			if m == nil { // a health check, say
				return nil
			}
			if !strings.HasPrefix(header(frame, "content-type"), "application/grpc") {
				return errUndecodable
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			c.streams[frame.StreamID] = &stream{call: call{unary: m.unary}, method: m}
		case *http2.DataFrame:
			if s != nil {
				return eachMessage(r, frame, &s.partRequest, s.method.request, s.request)
			}
		}
		return nil
	})
}

func (c *Conn) grpcReplies(r *relay) error {
	// Once a frame of headers has been dropped, the client's table of headers is no longer etcd's. So
	// from the first error that a hook makes up, all headers are written out in full.
	spellOut := false
	return c.eachFrame(r, func(frame http2.Frame, s *stream) error {
		id, size := frame.Header().StreamID, frameHeaderSize+int(frame.Header().Length)
		headers, _ := frame.(*http2.MetaHeadersFrame)
		if headers != nil && headers.StreamEnded() {
			c.forget(id)
		}
		if s != nil && s.failed {
			return r.replace(size, nil)
		}
		err := s.showReplies(r, frame)
		if failure, madeUp := status.FromError(err); err != nil && madeUp {
			s.failed, spellOut = true, true
			return r.replace(size, headersFrame(id, true, []hpack.HeaderField{
				{Name: "grpc-status", Value: strconv.Itoa(int(failure.Code()))}, {Name: "grpc-message", Value: failure.Message()},
			}))
		}
		if err == nil && spellOut && headers != nil {
			return r.replace(size, headersFrame(id, headers.StreamEnded(), headers.Fields))
		}
		return err
	})
}

func (s *stream) showReplies(r *relay, frame http2.Frame) error {
	if s == nil {
		return nil
	}
	switch frame := frame.(type) {
	case *http2.DataFrame:
		return eachMessage(r, frame, &s.partReply, s.method.reply, s.reply)
	case *http2.MetaHeadersFrame:
		if code, _ := strconv.ParseInt(header(frame, "grpc-status"), 10, 32); code != 0 && s.unary {
			text, _ := url.PathUnescape(header(frame, "grpc-message"))
			err := r.show(s.reply(&statuspb.Status{Code: int32(code), Message: text}), frameHeaderSize+int(frame.Length))
			if _, madeUp := status.FromError(err); !madeUp {
				return err
			}
			r.ended = false // It is an error already.
		}
	}
	return nil
}

// headersFrame encodes headers without using or changing the table that the two ends share.
func headersFrame(id uint32, last bool, fields []hpack.HeaderField) []byte {
	var block, frame bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range fields {
		field.Sensitive = true
		_ = encoder.WriteField(field) // A buffer takes anything.
	}
	_ = http2.NewFramer(&frame, nil).WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndStream: last, EndHeaders: true})
	return frame.Bytes()
}

// eachFrame calls handle with each frame and its call, which is nil if it belongs to none of etcd's.
func (c *Conn) eachFrame(r *relay, handle func(http2.Frame, *stream) error) error {
	framer := http2.NewFramer(io.Discard, r)
	framer.SetReuseFrames()
	framer.SetMaxReadFrameSize(maxFrame)
	framer.MaxHeaderListSize = maxFrame
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil) // HTTP/2's initial size of the table
	framer.ReadMetaHeaders.SetAllowedMaxDynamicTableSize(maxFrame)
	for {
		// Some receivers act on part of a frame, so only whole frames are passed on.
		head, err := r.peek(frameHeaderSize)
		if err != nil {
			return err
		}
		length := int(binary.BigEndian.Uint32(head) >> 8)
		if length > maxFrame {
			return errUndecodable
		}
		if _, err := r.peek(frameHeaderSize + length); err != nil {
			return err
		}
		frame, err := framer.ReadFrame()
		if err != nil {
			return err
		}
		r.progress()
		id := frame.Header().StreamID
		if _, reset := frame.(*http2.RSTStreamFrame); reset {
			c.forget(id)
		}
		c.mu.Lock()
		s := c.streams[id]
		c.mu.Unlock()
		if err := handle(frame, s); err != nil {
			return err
		}
	}
}

func (c *Conn) forget(id uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.streams, id)
}

// eachMessage shows the hook the messages that a frame completes, and leaves the rest in part.
func eachMessage(r *relay, frame *http2.DataFrame, part *[]byte, kind protoreflect.MessageType, pair func(proto.Message) Message) error {
	data := append(*part, frame.Data()...)
	for len(data) >= messageHeaderSize {
		length := binary.BigEndian.Uint32(data[1:])
		if compressed := data[0] != 0; compressed || length > maxMessage {
			return errUndecodable
		}
		end := messageHeaderSize + int(length)
		if len(data) < end {
			break
		}
		body := kind.New().Interface()
		if err := proto.Unmarshal(data[messageHeaderSize:end], body); err != nil {
			return err
		}
		if err := r.show(pair(body), frameHeaderSize+int(frame.Length)); err != nil {
			return err
		}
		data = data[end:]
	}
	if *part = data; len(data) == 0 {
		*part = nil
	}
	return nil
}

func header(frame *http2.MetaHeadersFrame, name string) string {
	for _, field := range frame.Fields {
		if field.Name == name {
			return field.Value
		}
	}
	return ""
}
