// The JSON API's uploads: in one request, in a resumable session, and composed of other objects.

package main

import (
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"regexp"
	"strconv"
	"sync"
)

// A session keeps whole multiples of this until its last byte comes.
const granule = 256 << 10

// A description is what a client says of the object that it uploads.
type description struct {
	Name, Crc32c string
	Metadata     map[string]string
}

type session struct {
	sync.Mutex
	object                *object
	claimed, ifGeneration string
}

var (
	sessions     sync.Map
	granules     = sync.Pool{New: func() any { return new([granule]byte) }}
	contentRange = regexp.MustCompile(`^bytes (?:(\d+)-\d+|\*)/(\d+|\*)$`)
)

func receive(o *object, body io.Reader) error {
	buffer := granules.Get().(*[granule]byte)
	defer granules.Put(buffer)
	_, err := io.CopyBuffer(o, body, buffer[:])
	return err
}

func (x *exchange) upload(b *bucket) {
	if id := x.query.Get("upload_id"); id != "" {
		x.resume(b, id)
		return
	}
	said, o := description{Name: x.query.Get("name")}, &object{}
	kind, ifGeneration := x.query.Get("uploadType"), x.query.Get("ifGenerationMatch")
	var err error
	switch kind {
	case "resumable":
		if err = json.NewDecoder(x).Decode(&said); err == io.EOF {
			err = nil
		}
	case "multipart":
		err = x.receiveParts(&said, o)
	default:
		err = receive(o, x)
	}
	o.name, o.metadata = said.Name, said.Metadata
	if err != nil || o.name == "" {
		x.fail(400, "The upload is garbled, or has no name.")
	} else if kind == "resumable" {
		id := decimal(generations.Add(1))
		sessions.Store(id, &session{object: o, claimed: said.Crc32c, ifGeneration: ifGeneration})
		x.w.Header().Set("Location", "https://"+x.r.Host+x.r.URL.Path+"?uploadType=resumable&upload_id="+id)
	} else if x.commit(b, o, said.Crc32c, ifGeneration) {
		x.replyWith(b, o)
	}
}

func (x *exchange) receiveParts(said *description, o *object) error {
	_, options, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type"))
	parts := multipart.NewReader(x, options["boundary"])
	part, err := parts.NextPart()
	if err != nil {
		return err
	}
	if err = json.NewDecoder(part).Decode(said); err != nil {
		return err
	}
	if part, err = parts.NextPart(); err != nil {
		return err
	}
	return receive(o, part)
}

// resume takes a chunk, a question for the session's state, or the order to cancel it.
func (x *exchange) resume(b *bucket, id string) {
	found, ok := sessions.Load(id)
	if !ok || x.r.Method == "DELETE" {
		sessions.Delete(id)
		x.fail(499, "The upload was cancelled.")
		return
	}
	s, start, total := found.(*session), int64(0), x.r.ContentLength
	if header := x.r.Header.Get("Content-Range"); header != "" {
		span := contentRange.FindStringSubmatch(header)
		if span == nil {
			x.fail(400, "Failed to parse Content-Range header.")
			return
		}
		start, _ = strconv.ParseInt(span[1], 10, 64)
		if total, _ = strconv.ParseInt(span[2], 10, 64); span[2] == "*" {
			total = -1
		}
	}
	if start > s.stored() {
		x.fail(400, "The upload offset exceeds the size already uploaded.")
		return
	}
	if s.receive(x, start, total) != nil {
		return
	}
	s.Lock()
	defer s.Unlock()
	switch o := s.object; {
	case o.generation == 0 && o.size != total:
		if o.size > 0 {
			x.w.Header().Set("Range", "bytes=0-"+decimal(o.size-1))
		}
		x.w.WriteHeader(308)
	case o.generation != 0 || x.commit(b, o, s.claimed, s.ifGeneration):
		x.replyWith(b, o)
	}
}

func (s *session) stored() int64 {
	s.Lock()
	defer s.Unlock()
	return s.object.size
}

// receive keeps each granule as it arrives, so that a cut loses less than one. It ignores bytes that it already has.
func (s *session) receive(body io.Reader, offset, total int64) error {
	buffer := granules.Get().(*[granule]byte)
	defer granules.Put(buffer)
	for {
		n, err := io.ReadFull(body, buffer[offset%granule:])
		piece, stop := buffer[offset%granule:][:n], offset+int64(n)
		s.Lock()
		if o := s.object; o.generation == 0 && stop > o.size && (stop%granule == 0 || stop == total) {
			o.Write(piece[o.size-offset:])
		}
		s.Unlock()
		if offset = stop; err == io.EOF || err == io.ErrUnexpectedEOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (x *exchange) compose(b *bucket, name string) {
	var order struct {
		SourceObjects       []struct{ Name string }
		Destination         description
		DeleteSourceObjects bool
	}
	if json.NewDecoder(x).Decode(&order) != nil || len(order.SourceObjects) > 32 {
		x.fail(400, "The request is garbled, or has more than 32 sources.")
		return
	}
	o := &object{name: name, metadata: order.Destination.Metadata}
	for _, source := range order.SourceObjects {
		part := b.get(source.Name)
		if part == nil {
			x.fail(404, "No such source object.")
			return
		}
		o.join(part)
	}
	if !x.commit(b, o, order.Destination.Crc32c, x.query.Get("ifGenerationMatch")) {
		return
	}
	if order.DeleteSourceObjects {
		for _, source := range order.SourceObjects {
			b.remove(source.Name, "")
		}
	}
	x.replyWith(b, o)
}
