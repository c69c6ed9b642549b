// Buckets and objects, in memory.

package main

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
)

// An upload larger than this is kept as a size and a checksum, and cannot be read back.
const mostKept = 1 << 20

// An object's bytes are its pattern, repeated, from the offset phase. It does not change once it is in a bucket.
type object struct {
	name        string
	size, phase int64
	pattern     []byte
	crc         uint32
	generation  int64
	metadata    map[string]string
}

type bucket struct {
	name string
	sync.RWMutex
	objects []*object // sorted by name
}

var (
	buckets     sync.Map
	generations atomic.Int64
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
)

// Write extends an object that is being uploaded.
func (o *object) Write(data []byte) (int, error) {
	o.size, o.crc = o.size+int64(len(data)), crc32.Update(o.crc, castagnoli, data)
	if o.size <= mostKept {
		o.pattern = append(o.pattern, data...)
	} else {
		o.pattern = nil
	}
	return len(data), nil
}

// join extends an object by another, and works out the checksum from theirs. The result cannot be read back.
func (o *object) join(part *object) {
	for n, power := part.size, uint32(1)<<23; n != 0; n, power = n>>1, product(power, power) {
		if n&1 != 0 {
			o.crc = product(o.crc, power)
		}
	}
	o.size, o.crc = o.size+part.size, o.crc^part.crc
}

// product multiplies two polynomials, modulo that of the CRC.
func product(a, b uint32) (result uint32) {
	for bit := uint32(1) << 31; bit != 0; bit >>= 1 {
		if a&bit != 0 {
			result ^= b
		}
		b = b>>1 ^ crc32.Castagnoli*(b&1)
	}
	return
}

func (o *object) checksum() string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, o.crc))
}

// eachPiece hands over a range of the repeated pattern, until each returns false.
func eachPiece(pattern []byte, start, stop, most int64, each func([]byte) bool) {
	for start < stop {
		piece := pattern[start%int64(len(pattern)):]
		piece = piece[:smaller(int64(len(piece)), smaller(most, stop-start))]
		if !each(piece) {
			return
		}
		start += int64(len(piece))
	}
}

func bucketNamed(name string) *bucket {
	found, ok := buckets.Load(name)
	if !ok {
		found, _ = buckets.LoadOrStore(name, &bucket{name: name})
	}
	return found.(*bucket)
}

// search gives the place of a name, and the object that has it, if any. The caller holds the lock.
func (b *bucket) search(name string) (int, *object) {
	i := sort.Search(len(b.objects), func(i int) bool { return b.objects[i].name >= name })
	if i < len(b.objects) && b.objects[i].name == name {
		return i, b.objects[i]
	}
	return i, nil
}

func (b *bucket) get(name string) *object {
	b.RLock()
	defer b.RUnlock()
	_, found := b.search(name)
	return found
}

// put stores an object, unless the one that it would replace fails the precondition.
func (b *bucket) put(o *object, ifGeneration string) bool {
	b.Lock()
	defer b.Unlock()
	i, old := b.search(o.name)
	if !hasGeneration(old, ifGeneration) {
		return false
	}
	if old == nil {
		b.objects = append(b.objects, nil)
		copy(b.objects[i+1:], b.objects[i:])
	}
	o.generation = generations.Add(1)
	b.objects[i] = o
	return true
}

// remove gives the status of the reply.
func (b *bucket) remove(name, ifGeneration string) int {
	b.Lock()
	defer b.Unlock()
	i, old := b.search(name)
	if old == nil {
		return 404
	} else if !hasGeneration(old, ifGeneration) {
		return 412
	}
	b.objects = append(b.objects[:i], b.objects[i+1:]...)
	return 204
}

// hasGeneration takes "" for any, and "0" for no object.
func hasGeneration(o *object, wanted string) bool {
	return wanted == "" || o == nil && wanted == "0" || o != nil && wanted == decimal(o.generation)
}

type patterned struct {
	Name        string
	Size, Phase int64
}

func (b *bucket) fill(listed []patterned, pattern []byte) {
	sort.Slice(listed, func(i, j int) bool { return listed[i].Name < listed[j].Name })
	for _, entry := range listed {
		o := &object{name: entry.Name, size: entry.Size, phase: entry.Phase, pattern: pattern}
		eachPiece(pattern, o.phase, o.phase+o.size, o.size, func(piece []byte) bool {
			o.crc = crc32.Update(o.crc, castagnoli, piece)
			return true
		})
		b.put(o, "")
	}
}

type page struct {
	objects  []*object
	prefixes []string
	token    string // of the next page, if there is one
}

// list gives up to most entries, with names from start up to but not including end.
func (b *bucket) list(prefix, delimiter, start, end, token string, most int) (found page) {
	resumed, _ := base64.RawURLEncoding.DecodeString(token)
	for _, bound := range []string{prefix, string(resumed)} {
		if bound > start {
			start = bound
		}
	}
	b.RLock()
	defer b.RUnlock()
	for i, _ := b.search(start); i < len(b.objects); {
		name := b.objects[i].name
		if !strings.HasPrefix(name, prefix) || end != "" && name >= end {
			break
		} else if len(found.objects)+len(found.prefixes) == most {
			found.token = base64.RawURLEncoding.EncodeToString([]byte(name))
			break
		} else if at := strings.Index(name[len(prefix):], delimiter); at >= 0 && delimiter != "" {
			directory := name[:len(prefix)+at+len(delimiter)]
			found.prefixes = append(found.prefixes, directory)
			i, _ = b.search(directory + "\xff") // No UTF-8 has this byte.
		} else {
			found.objects = append(found.objects, b.objects[i])
			i++
		}
	}
	return
}
