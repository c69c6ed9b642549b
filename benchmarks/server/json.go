// The JSON API: metadata, downloads, listings, deletes and batches of deletes.

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// route splits /storage/v1/b/BUCKET/COLLECTION/NAME/VERB. Parts that are missing are empty.
func route(target *url.URL) (b *bucket, collection, name, verb string) {
	_, path, _ := strings.Cut(target.EscapedPath(), "/storage/v1/b/")
	parts := append(strings.SplitN(path, "/", 4), "", "", "")
	name, _ = url.PathUnescape(parts[2])
	return bucketNamed(parts[0]), parts[1], name, parts[3]
}

func (x *exchange) serveJSON() {
	b, collection, name, verb := route(x.r.URL)
	switch method := x.r.Method; {
	case collection == "" || collection == "storageLayout":
		x.reply(200, "application/json", fmt.Appendf(nil, `{"name":%q,"storageClass":"STANDARD"}`, b.name))
	case strings.HasPrefix(x.r.URL.Path, "/upload/"):
		x.upload(b)
	case verb == "compose":
		x.compose(b, name)
	case collection != "o" || verb != "" || method != "GET" && method != "HEAD" && method != "DELETE":
		x.fail(501, "This server lacks that call.")
	case name == "":
		x.listJSON(b)
	case method == "DELETE":
		x.delete(b, name)
	default:
		if o := x.find(b, name); o != nil && x.query.Get("alt") == "media" {
			x.download(o)
		} else if o != nil {
			x.replyWith(b, o)
		}
	}
}

// A selection is the value of the parameter `fields`: each name, with the selection within it. Nil selects all.
type selection map[string]selection

var selector = regexp.MustCompile(`(\w+)(?:\(([^)]*)\)|/(\w+))?`)

func selected(fields string) selection {
	if fields == "" || fields == "*" {
		return nil
	}
	chosen := selection{}
	for _, match := range selector.FindAllStringSubmatch(fields, -1) {
		inner := selected(match[2] + match[3])
		for name := range chosen[match[1]] {
			if inner != nil {
				inner[name] = nil
			}
		}
		chosen[match[1]] = inner
	}
	return chosen
}

func (s selection) has(name string) bool {
	_, found := s[name]
	return found || s == nil
}

// A document is a JSON object in the making, with the selected fields only.
type document struct {
	text   []byte
	fields selection
}

// key starts a field if it is selected, and says whether it is.
func (d *document) key(name string) bool {
	if !d.fields.has(name) {
		return false
	}
	if d.text[len(d.text)-1] != '{' {
		d.text = append(d.text, ',')
	}
	d.text = append(append(append(d.text, '"'), name...), '"', ':')
	return true
}

// plain adds a string that needs no escapes.
func (d *document) plain(name, value string) {
	if d.key(name) {
		d.text = append(append(append(d.text, '"'), value...), '"')
	}
}

func (d *document) encoded(name string, value any) {
	if d.key(name) {
		text, _ := json.Marshal(value)
		d.text = append(d.text, text...)
	}
}

func appendResource(text []byte, b *bucket, o *object, fields selection) []byte {
	d := document{append(text, '{'), fields}
	d.plain("kind", "storage#object")
	d.plain("bucket", b.name)
	d.encoded("name", o.name)
	d.plain("size", decimal(o.size))
	d.plain("generation", decimal(o.generation))
	d.plain("metageneration", "1")
	d.plain("crc32c", o.checksum())
	d.plain("contentType", "application/octet-stream")
	d.plain("storageClass", "STANDARD")
	d.plain("etag", "CAE=")
	d.plain("timeCreated", "2026-01-01T00:00:00.000Z")
	d.plain("updated", "2026-01-01T00:00:00.000Z")
	if len(o.metadata) > 0 {
		d.encoded("metadata", o.metadata)
	}
	return append(d.text, '}')
}

func (x *exchange) replyWith(b *bucket, o *object) {
	x.reply(200, "application/json", appendResource(nil, b, o, selected(x.query.Get("fields"))))
}

func (x *exchange) listJSON(b *bucket) {
	get := x.query.Get
	found := x.page(b, get("startOffset"), get("endOffset"), get("pageToken"), get("maxResults"))
	d := document{append(make([]byte, 0, 400*(1+len(found.objects))), '{'), selected(get("fields"))}
	d.plain("kind", "storage#objects")
	if found.token != "" {
		d.plain("nextPageToken", found.token)
	}
	if len(found.prefixes) > 0 {
		d.encoded("prefixes", found.prefixes)
	}
	if len(found.objects) > 0 && d.key("items") {
		separator := byte('[')
		for _, o := range found.objects {
			d.text, separator = appendResource(append(d.text, separator), b, o, d.fields["items"]), ','
		}
		d.text = append(d.text, ']')
	}
	x.reply(200, "application/json", append(d.text, '}'))
}

// Clients form batches loosely, and GCS takes them, so this looks only for the lines that matter.
var batchLine = regexp.MustCompile(`(?m)^(?:(?i:Content-ID): *<([^>]*)>|DELETE (\S+))`)

func (x *exchange) batch() {
	body, err := io.ReadAll(x)
	if err != nil {
		return
	}
	var parts []byte
	id := ""
	for _, line := range batchLine.FindAllStringSubmatch(string(body), -1) {
		if line[2] == "" {
			id = line[1]
			continue
		}
		status := 400
		if target, err := url.Parse(line[2]); err == nil {
			b, _, name, _ := route(target)
			status = b.remove(name, target.Query().Get("ifGenerationMatch"))
		}
		parts = fmt.Appendf(parts, "--batch_reply\r\nContent-Type: application/http\r\nContent-ID: <response-%s>\r\n\r\n"+
			"HTTP/1.1 %d %s\r\nContent-Length: 0\r\n\r\n\r\n", id, status, http.StatusText(status))
	}
	x.reply(200, "multipart/mixed; boundary=batch_reply", append(parts, "--batch_reply--\r\n"...))
}
