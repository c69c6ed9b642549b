// A stand-in for GCS behind a simulated link. It costs little CPU, so that the client is what gets measured.
//
//	server KEY_AND_CERTIFICATE.pem
//
// It listens on loopback, prints its URL, and runs until standard input closes. Every bucket exists.
// Calls under /_control/ are for the benchmark itself, and do not pass through the link.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	current.Store(newLink(settings{}))
	server := http.Server{
		Handler:  http.HandlerFunc(serve),
		ErrorLog: log.New(handshakesLeftOut{}, "", 0),
		ConnContext: func(parent context.Context, socket net.Conn) context.Context {
			return context.WithValue(parent, connectionKey{}, &connection{socket: socket.(*tls.Conn).NetConn()})
		},
		TLSConfig: &tls.Config{
			DynamicRecordSizingDisabled: true,
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
				current.Load().connect()
				return nil, nil
			},
		},
	}
	go func() { log.Fatal(server.ServeTLS(listener, os.Args[1], os.Args[1])) }()
	fmt.Printf("https://%s\n", listener.Addr())
	io.Copy(io.Discard, os.Stdin)
}

// handshakesLeftOut is the error log. Clients that exit or cancel break off handshakes all the time.
type handshakesLeftOut struct{}

func (handshakesLeftOut) Write(line []byte) (int, error) {
	if text := string(line); strings.Contains(text, "TLS handshake error") || strings.HasPrefix(text, "http2:") {
		return len(line), nil
	}
	return os.Stderr.Write(line)
}

func serve(w http.ResponseWriter, r *http.Request) {
	path := r.URL.Path
	if strings.HasPrefix(path, "/_control/") {
		if err := control(w, r); err != nil {
			http.Error(w, err.Error(), 400)
		}
		return
	}
	x := current.Load().begin(w, r)
	switch {
	case !x.admit():
		x.fail(429, "The rate of requests is too high.")
	case strings.HasPrefix(path, "/batch/"):
		x.batch()
	case strings.Contains(path, "/storage/v1/b/"):
		x.serveJSON()
	default:
		x.serveXML()
	}
}

func control(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	switch r.Method + " " + strings.TrimPrefix(r.URL.Path, "/_control/") {
	case "PUT link":
		var chosen settings
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&chosen); err != nil {
			return err
		}
		current.Store(newLink(chosen))
	case "GET traffic":
		since, err := strconv.ParseFloat(query.Get("since"), 64)
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(current.Load().traffic(since))
	case "POST objects": // One line of JSON that lists the objects, then the pattern that they repeat.
		body := bufio.NewReader(r.Body)
		line, _ := body.ReadBytes('\n')
		var listed []patterned
		if err := json.Unmarshal(line, &listed); err != nil {
			return err
		}
		pattern := make([]byte, r.ContentLength-int64(len(line)))
		if _, err := io.ReadFull(body, pattern); err != nil {
			return err
		}
		bucketNamed(query.Get("bucket")).fill(listed, pattern)
	case "DELETE objects":
		buckets.Delete(query.Get("bucket"))
	default:
		return fmt.Errorf("there is no call %s %s", r.Method, r.URL.Path)
	}
	return nil
}
