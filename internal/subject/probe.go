package subject

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

const (
	probeTimeout = 2 * time.Second
	// The pause between two probes is a multiple of what the last one took, within these bounds.
	shortestPause, longestPause = 50 * time.Millisecond, 250 * time.Millisecond
)

// probe is a URL or a command that asks one copy of a service a question.
type probe template

// verdict is what a probe found out.
type verdict int

const (
	// noAnswer is a probe that failed or timed out, which is no evidence either way.
	noAnswer verdict = iota
	no
	yes
)

// reply is the result of one probe. What it says was true at some moment between sent and received.
type reply struct {
	verdict
	// how is the status or the error, and text is the body or the output.
	how, text      string
	sent, received clock.Instant
}

// prober follows no redirect, since a follower may well redirect to the leader.
var prober = http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func isURL(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

func parseProbe(flag, text string) (_ probe, err error) {
	words := template{text}
	if isURL(text) {
		err = words.check(flag, servicePlaceholders)
	} else {
		words, err = parseTemplate(flag, text, servicePlaceholders)
	}
	if err == nil && !slices.ContainsFunc([]string{"{id}", "{dir}", "{port}", "{port2}"}, words.has) {
		err = fmt.Errorf("%s has to ask one copy of the service, so give it {port}, {port2}, {dir} or {id}", flag)
	}
	return probe(words), err
}

// ask runs a probe whose placeholders have been filled.
func (p probe) ask(sandbox *lab.Sandbox) reply {
	ctx, cancel := context.WithTimeout(sandbox.Context(), probeTimeout)
	defer cancel()
	r := reply{sent: clock.Now()}
	var text []byte
	if isURL(p[0]) {
		r.verdict, r.how, text = get(ctx, p[0])
	} else {
		r.verdict, r.how, text = run(ctx, sandbox, p)
	}
	r.received, r.text = clock.Now(), sandbox.Redact(strings.TrimSpace(string(text)))
	if r.verdict == noAnswer && ctx.Err() != nil {
		r.how = fmt.Sprint("nothing within ", probeTimeout)
	}
	return r
}

func get(ctx context.Context, address string) (_ verdict, how string, body []byte) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return noAnswer, err.Error(), nil
	}
	response, err := prober.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return noAnswer, failure.Err.Error(), nil
	}
	defer response.Body.Close()
	body, _ = io.ReadAll(io.LimitReader(response.Body, logBytes)) // The status is the answer.
	if how = fmt.Sprint("status ", response.StatusCode); response.StatusCode/100 == 2 {
		return yes, how, body
	}
	return no, how, body
}

func run(ctx context.Context, sandbox *lab.Sandbox, words []string) (_ verdict, how string, output []byte) {
	// A shell exits with 126 and up for a command that it could not run, or that was killed.
	const couldNotRun = 126
	output, err := sandbox.Output(ctx, words)
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return yes, "exit status 0", output
	case exited && exit.Exited() && exit.ExitCode() < couldNotRun:
		return no, err.Error(), output
	default:
		return noAnswer, err.Error(), output
	}
}

// pause keeps a probe that is costly, as a command is, from taking the processor away from the service.
func (r reply) pause() time.Duration {
	return min(max(10*r.received.Sub(r.sent), shortestPause), longestPause)
}

var tokenInReply = regexp.MustCompile(`\btoken=(\d+)\b`)

// token returns the fencing token that a reply shows, or 0.
func (r reply) token() (token int64) {
	if match := tokenInReply.FindStringSubmatch(r.text); match != nil {
		token, _ = strconv.ParseInt(match[1], 10, 64)
	}
	return token
}

func (r reply) String() string {
	if r.text == "" {
		return r.how
	}
	return fmt.Sprintf("%s, %.200q", r.how, r.text)
}
