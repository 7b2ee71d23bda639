package subject

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	logBytes = 4 << 10
	logLines = 12
	// maxLogRate is in bytes a second, and far above the chattiest debug log.
	maxLogRate = 16 << 20
)

// logTail keeps the end of a log.
type logTail struct {
	redact func(string) string

	mu   sync.Mutex
	tail []byte
	// burst counts the bytes since burstStart, which is at most a second ago.
	burst      int
	burstStart time.Time
}

func (l *logTail) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = append(l.tail, text...)
	l.tail = l.tail[max(0, len(l.tail)-logBytes):]
	if time.Since(l.burstStart) > time.Second {
		l.burst, l.burstStart = 0, time.Now()
	}
	if l.burst += len(text); l.burst > maxLogRate {
		return 0, fmt.Errorf("floods its log with more than %d MiB a second", maxLogRate>>20)
	}
	return len(text), nil
}

// lines leaves out etcd's password, since they end up in result files.
func (l *logTail) lines() (lines []string) {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	text := l.redact(strings.TrimSpace(string(l.tail)))
	for line := range strings.Lines(text) {
		quoted := fmt.Sprintf("%.300q", strings.TrimRight(line, "\r\n")) // This escapes what would steer a terminal.
		lines = append(lines, strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\t`, "  ").Replace(quoted[1:len(quoted)-1]))
	}
	return lines[max(0, len(lines)-logLines):]
}
