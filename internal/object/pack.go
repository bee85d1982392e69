package object

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/s2"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// PackFrom is how many objects a cache must have for packing to save more than it costs.
	PackFrom = 256
	// samplePeriod is how many objects are packed against one sample. Objects drift
	// from an old one as handlers fill their status.
	samplePeriod = 1024
	maxSample    = 16 << 10
	// maxPacked bounds the time that one object takes, and the scratch buffer.
	maxPacked = 128 << 10
)

// Packer compresses objects of one kind against a recent one, since they differ in
// little but their values. Those are then given a Huffman code, which S2 lacks.
// The zero Packer is ready, and safe for concurrent use.
type Packer struct {
	mu      sync.Mutex
	encoder *s2.Dict
	coder   huff0.Scratch
	// Objects refer to dictionary alone, so that they keep none of the encoders' tables alive.
	dictionary *dictionary
	count      int
	// frequencies counts the bytes that S2 has left since the last sample.
	frequencies [256]uint32
	scratch     []byte
}

// dictionary unpacks the objects of one sample.
type dictionary struct {
	sample *s2.Dict
	// code is nil if there is none.
	code *huff0.Decoder
}

// resample makes the code from what the objects before have needed.
func (p *Packer) resample(text []byte) {
	p.encoder = s2.MakeDict(append([]byte(nil), text[:min(len(text), maxSample)]...), nil)
	p.dictionary = &dictionary{sample: s2.NewDict(p.encoder.Bytes())}
	for i := range p.frequencies {
		p.frequencies[i]++ // so that every byte has a code
	}
	p.coder.Reuse = huff0.ReusePolicyMust
	if p.coder.BuildCTable(&p.frequencies) == nil {
		if table, err := p.coder.AppendTable(nil); err == nil { // it refuses bytes that are all as frequent
			if read, _, err := huff0.ReadTable(table, nil); err == nil {
				p.dictionary.code = read.Decoder()
			}
		}
	}
	clear(p.frequencies[:])
}

// Pack returns o in less memory, or o itself. A packed object works like any other,
// but all of its methods are slower: use Unpacked before reading much.
//
// Pack needs a large stack, so call it in batches rather than from every worker.
func (p *Packer) Pack(o *Object) *Object {
	if o.dictionary != nil || len(o.text) > maxPacked || len(o.text) < s2.MinDictSize {
		return o
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scratch = append(p.scratch[:0], o.text...)
	if p.count%samplePeriod == 0 || p.count == PackFrom/8 { // the first sample has no code yet
		p.resample(p.scratch)
	}
	p.count++
	p.scratch = append(p.scratch, make([]byte, s2.MaxEncodedLen(len(o.text)))...)
	block := p.encoder.Encode(p.scratch[len(o.text):], p.scratch[:len(o.text)])
	for _, b := range block {
		p.frequencies[b]++
	}
	packed := *o
	if p.dictionary.code != nil {
		if coded, _, err := huff0.Compress1X(block, &p.coder); err == nil { // it fails if it saves nothing
			block, packed.decodedSize = coded, int32(len(block))
		}
	}

	rest := o.Namespace + o.Name + string(o.UID) + o.ResourceVersion + view(block)
	take := func(like string) (part string) {
		part, rest = rest[:len(like)], rest[len(like):]
		return part
	}
	packed.Namespace, packed.Name, packed.UID, packed.ResourceVersion = take(o.Namespace), take(o.Name), types.UID(take(string(o.UID))), take(o.ResourceVersion)
	packed.text, packed.dictionary = rest, p.dictionary
	return &packed
}

// IsPacked reports whether o is in the form that Pack gives.
func (o *Object) IsPacked() bool { return o.dictionary != nil }

var blockBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Unpacked returns o in the form that is fast to read.
func (o *Object) Unpacked() *Object {
	if o.dictionary == nil {
		return o
	}
	var text []byte
	var err error
	block := unsafe.Slice(unsafe.StringData(o.text), len(o.text))
	if o.decodedSize > 0 {
		buffer := blockBuffers.Get().(*[]byte)
		defer blockBuffers.Put(buffer)
		*buffer = slices.Grow((*buffer)[:0], int(o.decodedSize))
		block, err = o.dictionary.code.Decompress1X((*buffer)[:0:o.decodedSize], block)
	}
	if err == nil {
		text, err = o.dictionary.sample.Decode(nil, block)
	}
	if err != nil {
		panic("object: packed text does not unpack: " + err.Error())
	}
	plain := &Object{Guess: o.Guess, text: view(text), fold: o.fold, metadata: o.metadata, status: o.status}
	plain.findIdentity()
	return plain
}
