package writes

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/paged"
)

// The first heldFreely bytes of replies stay in memory, so that most runs need no file.
// So does a smallReply, which would gain nothing by one. Tests lower both.
var heldFreely, smallReply = int64(4 << 20), 48

const (
	// maxReply bounds one reply that is kept for restoring. maxHeld bounds all that are in memory, and maxFiled all in the file.
	maxReply = 8 << 20
	maxHeld  = 1 << 30
	maxFiled = 32 << 30
)

// keptReply is a whole reply that is kept for restoring, and the value that it held. It never changes.
type keptReply struct {
	value string
	// masked is the body as the journal may have it. Only an original's own reply has that.
	body, masked keptBytes
}

// keptBytes are in memory, in the scratch file or in the journal.
type keptBytes interface {
	Read() ([]byte, error)
}

type heldBytes []byte

func (b heldBytes) Read() ([]byte, error) { return b, nil }

// replyStore keeps replies out of memory. The journal cannot do that: it does not exist during preflight, and it masks
// the credentials that a repair may have to send. So they go to a file that has no name, under a key that only this process has.
// The system frees the file once nothing refers to it, which may be a later run of the same command.
type replyStore struct {
	mu sync.Mutex
	// held counts the bytes that went to memory, and filed those that went to the file.
	held, filed int64
	// file is nil until it is needed, and stays so if it cannot be had.
	open sync.Once
	file *os.File
	seal cipher.AEAD
}

// keep falls back on memory if the file fails.
func (s *replyStore) keep(body []byte) keptBytes {
	s.mu.Lock()
	fits := s.held+int64(len(body)) <= heldFreely || len(body) <= smallReply
	s.mu.Unlock()
	if !fits {
		filed, err := s.write(body)
		if err == nil {
			return filed
		}
	}
	s.hold(len(body))
	return heldBytes(bytes.Clone(body))
}

// hold counts bytes that stay in memory, and reports whether all of those are within the limit.
func (s *replyStore) hold(size int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held += int64(size)
	return s.held <= maxHeld
}

func (s *replyStore) write(body []byte) (*filedBytes, error) {
	s.open.Do(s.create)
	if s.file == nil {
		return nil, os.ErrNotExist
	}
	s.mu.Lock()
	b := &filedBytes{store: s, at: s.filed, size: len(body) + s.seal.Overhead()}
	s.filed += int64(b.size)
	s.mu.Unlock()
	if b.at+int64(b.size) > maxFiled {
		return nil, errors.New("the scratch file is full")
	}
	_, err := s.file.WriteAt(s.seal.Seal(nil, b.nonce(), body, nil), b.at)
	return b, err
}

func (s *replyStore) create() {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	block, err := aes.NewCipher(key)
	if err == nil {
		s.seal, err = cipher.NewGCM(block)
	}
	if err == nil {
		s.file = paged.NamelessFile()
	}
}

type filedBytes struct {
	store *replyStore
	at    int64
	size  int
}

// nonce never repeats, since no place in the file is used twice.
func (b *filedBytes) nonce() []byte {
	nonce := make([]byte, b.store.seal.NonceSize())
	binary.LittleEndian.PutUint64(nonce, uint64(b.at))
	return nonce
}

func (b *filedBytes) Read() ([]byte, error) {
	sealed := make([]byte, b.size)
	if _, err := b.store.file.ReadAt(sealed, b.at); err != nil {
		return nil, err
	}
	return b.store.seal.Open(sealed[:0], b.nonce(), sealed, nil)
}

// keepReply is slow for a large reply, so it is called without the key's mu. It returns nil for a reading without a body.
func (ks *Keys) keepReply(r reading) *keptReply {
	if r.body == nil {
		return nil
	}
	kept := &keptReply{value: r.text, body: ks.replies.keep(r.body)}
	kept.masked = kept.body
	if masked := ks.maskReply(r.body); masked != string(r.body) {
		kept.masked = ks.replies.keep([]byte(masked))
	}
	return kept
}

// document reads the reply back. Its body is nil if there is no reply, or after an error.
func (r *keptReply) document() (document, error) {
	if r == nil {
		return document{}, nil
	}
	if r.body == nil {
		return document{value: r.value}, nil
	}
	body, err := r.body.Read()
	return document{body, r.value}, err
}

// loaded is document for a caller that can do without the body. A restore cannot: it reports the error, and leaves the key in the journal.
func (r *keptReply) loaded() document {
	d, _ := r.document()
	return d
}
