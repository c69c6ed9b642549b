// The XML API, as far as obstore and the sliced uploads of google-cloud-storage use it.

package main

import (
	"encoding/xml"
	"fmt"
	"html"
	"strings"
	"sync"
)

// The parts of multipart uploads, by "UPLOAD/NUMBER".
var uploadedParts sync.Map

func (x *exchange) serveXML() {
	bucketName, name, _ := strings.Cut(x.r.URL.Path[1:], "/")
	b := bucketNamed(bucketName)
	switch method := x.r.Method; {
	case method == "GET" && name == "":
		x.listXML(b)
	case method == "GET" || method == "HEAD":
		if o := x.find(b, name); o != nil {
			x.download(o)
		}
	case method == "DELETE":
		x.delete(b, name)
	case method == "PUT":
		x.put(b, &object{name: name})
	case method == "POST" && x.query.Has("uploads"):
		x.replyXML("InitiateMultipartUploadResult", fmt.Appendf(nil, "<UploadId>%d</UploadId>", generations.Add(1)))
	case method == "POST" && x.query.Has("uploadId"):
		x.complete(b, &object{name: name})
	default:
		x.fail(501, "This server lacks that call.")
	}
}

func (x *exchange) replyXML(root string, content []byte) {
	const form = `<?xml version="1.0" encoding="UTF-8"?><%s xmlns="http://s3.amazonaws.com/doc/2006-03-01/">%s</%s>`
	x.reply(200, "application/xml", fmt.Appendf(nil, form, root, content, root))
}

func (x *exchange) listXML(b *bucket) {
	start := x.query.Get("start-after")
	if start != "" {
		start += "\x00"
	}
	found := x.page(b, start, "", x.query.Get("continuation-token"), x.query.Get("max-keys"))
	content := fmt.Appendf(nil, "<Name>%s</Name><IsTruncated>%t</IsTruncated>", b.name, found.token != "")
	if found.token != "" {
		content = fmt.Appendf(content, "<NextContinuationToken>%s</NextContinuationToken>", found.token)
	}
	for _, o := range found.objects {
		content = fmt.Appendf(content, "<Contents><Key>%s</Key><Generation>%d</Generation><MetaGeneration>1</MetaGeneration>"+
			`<LastModified>2026-01-01T00:00:00.000Z</LastModified><ETag>"%d"</ETag><Size>%d</Size></Contents>`,
			html.EscapeString(o.name), o.generation, o.generation, o.size)
	}
	for _, prefix := range found.prefixes {
		content = fmt.Appendf(content, "<CommonPrefixes><Prefix>%s</Prefix></CommonPrefixes>", html.EscapeString(prefix))
	}
	x.replyXML("ListBucketResult", content)
}

// put takes a whole object, or one part of a multipart upload.
func (x *exchange) put(b *bucket, o *object) {
	if receive(o, x) != nil {
		return
	}
	if x.query.Has("uploadId") {
		uploadedParts.Store(x.query.Get("uploadId")+"/"+x.query.Get("partNumber"), o)
	} else if !x.commit(b, o, "", x.r.Header.Get("X-Goog-If-Generation-Match")) {
		return
	}
	x.describe(o)
	x.w.Header().Set("X-Goog-Hash", "crc32c="+o.checksum())
}

func (x *exchange) complete(b *bucket, o *object) {
	var order struct {
		Numbers []string `xml:"Part>PartNumber"`
	}
	if xml.NewDecoder(x).Decode(&order) != nil {
		x.fail(400, "The list of parts is garbled.")
		return
	}
	for _, number := range order.Numbers {
		part, ok := uploadedParts.LoadAndDelete(x.query.Get("uploadId") + "/" + number)
		if !ok {
			x.fail(400, "No such part.")
			return
		}
		o.join(part.(*object))
	}
	if x.commit(b, o, "", "") {
		x.describe(o)
		x.replyXML("CompleteMultipartUploadResult", fmt.Appendf(nil, `<ETag>"%d"</ETag>`, o.generation))
	}
}
