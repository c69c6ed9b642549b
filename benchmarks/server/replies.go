// What the JSON API and the XML API have in common.

package main

import (
	"fmt"
	"strconv"
	"strings"
)

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func (x *exchange) reply(status int, contentType string, body []byte) {
	x.w.Header().Set("Content-Type", contentType)
	x.send(status, body, 0, int64(len(body)))
}

func (x *exchange) fail(status int, message string) {
	x.reply(status, "application/json", fmt.Appendf(nil, `{"error":{"code":%d,"message":%q}}`, status, message))
}

func (x *exchange) describe(o *object) {
	header := x.w.Header()
	header.Set("ETag", `"`+decimal(o.generation)+`"`)
	header.Set("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
	header.Set("X-Goog-Generation", decimal(o.generation))
	header.Set("X-Goog-Metageneration", "1")
	header.Set("X-Goog-Storage-Class", "STANDARD")
	header.Set("X-Goog-Stored-Content-Encoding", "identity")
	header.Set("X-Goog-Stored-Content-Length", decimal(o.size))
}

// find gives the object that the request asks for, or else replies and gives nil.
func (x *exchange) find(b *bucket, name string) *object {
	o := b.get(name)
	if o == nil || !hasGeneration(o, x.query.Get("generation")) {
		x.fail(404, "No such object.")
	} else if wanted := x.query.Get("ifGenerationMatch"); !hasGeneration(o, wanted) {
		x.fail(412, "The precondition does not hold.")
	} else {
		return o
	}
	return nil
}

func (x *exchange) download(o *object) {
	if o.pattern == nil && o.size > 0 && x.r.Method == "GET" {
		x.fail(501, "This server keeps only the size and the checksum of a large or composed upload.")
		return
	}
	start, stop, status, header := int64(0), o.size, 200, x.w.Header()
	if first, last, ok := strings.Cut(strings.TrimPrefix(x.r.Header.Get("Range"), "bytes="), "-"); ok {
		start, _ = strconv.ParseInt(first, 10, 64)
		if n, err := strconv.ParseInt(last, 10, 64); first == "" {
			start = o.size - smaller(n, o.size)
		} else if err == nil && n < o.size {
			stop = n + 1
		}
		if start >= stop {
			header.Set("Content-Range", "bytes */"+decimal(o.size))
			x.fail(416, "The range is past the end.")
			return
		}
		status = 206
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, stop-1, o.size))
	}
	if stop-start == o.size {
		header.Set("X-Goog-Hash", "crc32c="+o.checksum())
	}
	x.describe(o)
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Cache-Control", "no-cache, no-store, max-age=0")
	x.send(status, o.pattern, o.phase+start, o.phase+stop)
}

func (x *exchange) delete(b *bucket, name string) {
	if status := b.remove(name, x.query.Get("ifGenerationMatch")); status == 204 {
		x.w.WriteHeader(status)
	} else {
		x.fail(status, "No such object, or not of this generation.")
	}
}

// page lists, and takes the time that a page of that length costs.
func (x *exchange) page(b *bucket, start, end, token, limit string) page {
	most, err := strconv.Atoi(limit)
	if err != nil || most < 1 || most > 1000 {
		most = 1000
	}
	found := b.list(x.query.Get("prefix"), x.query.Get("delimiter"), start, end, token, most)
	sleep(x.link.PageMs * float64(len(found.objects)+len(found.prefixes)) / 1000)
	return found
}

// commit stores an upload, or else replies and gives false. A checksum in the request's header overrides claimed.
func (x *exchange) commit(b *bucket, o *object, claimed, ifGeneration string) bool {
	if _, hash, ok := strings.Cut(strings.Join(x.r.Header.Values("X-Goog-Hash"), ","), "crc32c="); ok {
		claimed, _, _ = strings.Cut(hash, ",")
	}
	if claimed != "" && claimed != o.checksum() {
		x.fail(400, "Provided CRC32C doesn't match calculated CRC32C.")
	} else if !b.put(o, ifGeneration) {
		x.fail(412, "The precondition does not hold.")
	} else {
		return true
	}
	return false
}
