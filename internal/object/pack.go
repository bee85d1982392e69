package object

import (
	"sync"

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
	maxPacked = 256 << 10
)

// Packer compresses objects of one kind against a recent one, since they differ in
// little but their values. The zero Packer is ready, and safe for concurrent use.
type Packer struct {
	mu sync.Mutex
	// Objects refer to decoder alone, so that they keep none of encoder's tables alive.
	encoder, decoder *s2.Dict
	count            int
	scratch          []byte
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
	if p.count%samplePeriod == 0 {
		sample := p.scratch[:min(len(p.scratch), maxSample)]
		p.encoder = s2.MakeDict(append([]byte(nil), sample...), nil)
		p.decoder = s2.NewDict(p.encoder.Bytes())
	}
	p.count++
	p.scratch = append(p.scratch, make([]byte, s2.MaxEncodedLen(len(o.text)))...)
	block := p.encoder.Encode(p.scratch[len(o.text):], p.scratch[:len(o.text)])

	rest := o.Namespace + o.Name + string(o.UID) + o.ResourceVersion + view(block)
	take := func(like string) (part string) {
		part, rest = rest[:len(like)], rest[len(like):]
		return part
	}
	packed := *o
	packed.Namespace, packed.Name, packed.UID, packed.ResourceVersion = take(o.Namespace), take(o.Name), types.UID(take(string(o.UID))), take(o.ResourceVersion)
	packed.text, packed.dictionary = rest, p.decoder
	return &packed
}

// IsPacked reports whether o is in the form that Pack gives.
func (o *Object) IsPacked() bool { return o.dictionary != nil }

// Unpacked returns o in the form that is fast to read.
func (o *Object) Unpacked() *Object {
	if o.dictionary == nil {
		return o
	}
	text, err := o.dictionary.Decode(nil, []byte(o.text))
	if err != nil {
		panic("object: packed text does not unpack: " + err.Error())
	}
	plain := &Object{Guess: o.Guess, text: view(text), fold: o.fold, metadata: o.metadata, status: o.status}
	plain.findIdentity()
	return plain
}
