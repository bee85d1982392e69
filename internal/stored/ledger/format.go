package ledger

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/maphash"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

const (
	// formatVersion is the newest format that this build reads, and the one it writes.
	formatVersion = 1
	// Compressing a smaller body costs more time than its bytes do.
	compressAbove = 4 << 10
	// maxBody bounds what a compressed ledger may inflate to.
	maxBody = 1 << 20
)

// The reasons that Decode refuses a ledger.
var (
	ErrNewer   = errors.New("the ledger was written by a newer release of gopf")
	ErrDamaged = errors.New("the ledger is damaged or was edited")
)

// header is the first line of the body. Each further line is an essence.
type header struct {
	Version    string         `json:"version,omitempty"`
	Generation int64          `json:"generation,omitempty"`
	Created    bool           `json:"created,omitempty"`
	Leaving    bool           `json:"leaving,omitempty"`
	Unmatched  bool           `json:"unmatched,omitempty"`
	Ready      string         `json:"ready,omitempty"`
	Settled    *baseline      `json:"settled,omitempty"`
	Admitted   []types.UID    `json:"admitted,omitempty"`
	Excluded   []types.UID    `json:"excluded,omitempty"`
	Requiring  bool           `json:"requiring,omitempty"`
	Records    []storedRecord `json:"handlers,omitempty"`
}

type storedRecord struct {
	Record
	Base *baseline `json:"base,omitempty"`
}

type baseline struct {
	// Line counts from the last line, which is the settled essence.
	Line    int    `json:"line,omitempty"`
	Extra   string `json:"extra,omitempty"`
	Sum     string `json:"sum,omitempty"`
	Foreign bool   `json:"foreign,omitempty"`
}

func compareID(record Record, id string) int { return strings.Compare(record.ID, id) }

func (l *Ledger) body() string {
	var lines []string
	refer := func(s snapshot.State) *baseline {
		if s.IsZero() {
			return nil
		}
		line := slices.Index(lines, s.Essence)
		if line < 0 {
			line, lines = len(lines), append(lines, s.Essence)
		}
		return &baseline{Line: line, Extra: s.Extra, Sum: s.Sum, Foreign: s.Foreign}
	}
	head := header{
		Version: l.Version, Generation: l.Generation, Created: l.Created, Leaving: l.Leaving, Unmatched: l.Unmatched,
		Ready: l.Ready, Settled: refer(l.Settled),
		Admitted: l.Admitted, Excluded: l.Excluded, Requiring: l.Requiring,
	}
	for _, record := range l.Records {
		head.Records = append(head.Records, storedRecord{record, refer(record.Base)})
	}
	first, _ := json.Marshal(head) // steps were valid JSON when they were recorded
	lines = append(lines, string(first))
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

func (l *Ledger) seal(body string) string {
	packing := "json"
	if len(body) > compressAbove {
		packing, body = "deflate", deflate(body)
	}
	return Envelope(formatVersion, string(l.UID)+" "+strconv.FormatUint(l.Serial, 10)+" "+packing+" "+body)
}

// Envelope wraps content in the part of the format that no version changes.
func Envelope(version int, content string) string {
	name := "gopf/" + strconv.Itoa(version)
	return name + " " + checksum(name, content) + " " + content
}

func checksum(name, content string) string {
	sum := crc32.Update(crc32.ChecksumIEEE([]byte(name)), crc32.IEEETable, unsafe.Slice(unsafe.StringData(content), len(content))) // a baseline is too long to copy
	return hex.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))
}

// Decode reads a stored ledger. Its errors wrap ErrNewer or ErrDamaged.
func Decode(text string) (*Ledger, error) {
	name, rest, _ := strings.Cut(text, " ")
	sum, content, _ := strings.Cut(rest, " ")
	number, named := strings.CutPrefix(name, "gopf/")
	version, err := strconv.Atoi(number)
	switch {
	case !named || err != nil || version < 1:
		return nil, fmt.Errorf("%w: it names no format", ErrDamaged)
	case sum != checksum(name, content):
		return nil, fmt.Errorf("%w: its checksum is wrong", ErrDamaged)
	case version > formatVersion:
		return nil, fmt.Errorf("%w (format %d; this build reads up to %d)", ErrNewer, version, formatVersion)
	}
	l, err := decodeContent(content)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return l, nil
}

func decodeContent(content string) (*Ledger, error) {
	fields := strings.SplitN(content, " ", 4)
	if len(fields) < 4 {
		return nil, errors.New("it is cut short")
	}
	serial, err := strconv.ParseUint(fields[1], 10, 63)
	if err != nil {
		return nil, errors.New("its serial is not a number")
	}
	body := fields[3]
	if fields[2] == "deflate" {
		if body, err = inflate(body); err != nil {
			return nil, err
		}
	}
	lines := strings.Split(body, "\n")
	head, err := decodeHeader(lines[0])
	if err != nil {
		return nil, errors.New("its header is not valid")
	}
	resolve := func(b *baseline) snapshot.State {
		if b == nil {
			return snapshot.State{}
		}
		if b.Line < 0 || b.Line >= len(lines)-1 || !gjson.Valid(lines[len(lines)-1-b.Line]) {
			err = errors.New("a baseline is missing")
			return snapshot.State{}
		}
		return snapshot.State{Essence: lines[len(lines)-1-b.Line], Extra: b.Extra, Sum: b.Sum, Foreign: b.Foreign}
	}
	l := &Ledger{
		UID: types.UID(fields[0]), Serial: serial, Version: head.Version, Generation: head.Generation,
		Created: head.Created, Leaving: head.Leaving, Unmatched: head.Unmatched, Ready: head.Ready, Settled: resolve(head.Settled),
		Admitted: head.Admitted, Excluded: head.Excluded, Requiring: head.Requiring,
	}
	for _, stored := range head.Records {
		stored.Record.Base = resolve(stored.Base)
		l.Put(stored.Record)
	}
	return l, err
}

type decodedHeader struct {
	header
	text string
}

// recentHeaders spares most decoding, since settled objects have few different headers among them.
var (
	recentHeaders [64]atomic.Pointer[decodedHeader]
	headerSeed    = maphash.MakeSeed()
)

// decodeHeader returns a header that must not be changed.
func decodeHeader(text string) (*header, error) {
	slot := &recentHeaders[maphash.String(headerSeed, text)%uint64(len(recentHeaders))]
	if recent := slot.Load(); recent != nil && recent.text == text {
		return &recent.header, nil
	}
	decoded := &decodedHeader{text: strings.Clone(text)}
	err := json.Unmarshal([]byte(text), &decoded.header)
	if err == nil && len(text) <= compressAbove {
		slot.Store(decoded)
	}
	return &decoded.header, err
}

// A flate.Writer takes about a megabyte to make.
var deflaters = sync.Pool{New: func() any {
	writer, _ := flate.NewWriter(nil, flate.BestSpeed) // fails only for a bad level
	return writer
}}

func deflate(body string) string {
	var packed bytes.Buffer
	writer := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(writer)
	writer.Reset(&packed)
	_, _ = io.WriteString(writer, body) // a bytes.Buffer never fails
	_ = writer.Close()
	return base64.RawStdEncoding.EncodeToString(packed.Bytes())
}

func inflate(packed string) (string, error) {
	reader := flate.NewReader(base64.NewDecoder(base64.RawStdEncoding, strings.NewReader(packed)))
	body, err := io.ReadAll(io.LimitReader(reader, maxBody+1))
	switch {
	case err != nil:
		return "", errors.New("it does not inflate")
	case len(body) > maxBody:
		return "", fmt.Errorf("it inflates to more than %d bytes", maxBody)
	}
	return string(body), nil
}
