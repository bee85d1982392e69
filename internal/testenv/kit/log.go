package kit

import (
	"strings"
	"sync"
)

// Log collects what operators log.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
