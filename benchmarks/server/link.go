// The simulated link: delays, rates and faults, and the count of what passed.

package main

import (
	"errors"
	"io"
	"math/rand"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// settings are described in benchmarks/link.py. Zero switches any of them off.
type settings struct {
	DelayMs           float64 `json:"delay_ms"`
	ConnectMs         float64 `json:"connect_ms"`
	PageMs            float64 `json:"page_ms"`
	ConnectionRate    float64 `json:"connection_rate"`
	TotalRate         float64 `json:"total_rate"`
	UpRate            float64 `json:"up_rate"`
	LateShare         float64 `json:"late_share"`
	LateMs            float64 `json:"late_ms"`
	SlowShare         float64 `json:"slow_share"`
	SlowRate          float64 `json:"slow_rate"`
	RequestsPerSecond float64 `json:"requests_per_second"`
	CutAfterBytes     int64   `json:"cut_after_bytes"`
	Seed              int64   `json:"seed"`
}

// A link lasts until the next is set, so that no run inherits the queues or the counts of another.
type link struct {
	settings
	total, up pacer

	sync.Mutex // guards the rest
	admission  pacer
	dice       *rand.Rand
	log        []*counts
}

// counts are those of one request or one new connection. Sizes are of bodies only.
type counts struct {
	began          time.Time
	isConnection   bool
	refused        atomic.Bool
	sent, received atomic.Int64 // by the client
}

type connectionKey struct{}

type connection struct {
	socket   net.Conn
	pacer    pacer
	uploaded atomic.Int64
}

// An exchange is one request and its reply. Both bodies pass through the link.
type exchange struct {
	w          http.ResponseWriter
	r          *http.Request
	query      url.Values
	link       *link
	connection *connection
	counts     *counts
	unpaced    int // bytes of the request's body that have been read and not yet waited for
}

var current atomic.Pointer[link]

func newLink(chosen settings) *link {
	return &link{settings: chosen, dice: rand.New(rand.NewSource(chosen.Seed))}
}

func (l *link) note(isConnection bool) *counts {
	entry := &counts{began: time.Now(), isConnection: isConnection}
	l.Lock()
	defer l.Unlock()
	l.log = append(l.log, entry)
	return entry
}

func (l *link) connect() {
	l.note(true)
	sleep(l.ConnectMs)
}

func (l *link) begin(w http.ResponseWriter, r *http.Request) *exchange {
	on := r.Context().Value(connectionKey{}).(*connection)
	return &exchange{w: w, r: r, query: r.URL.Query(), link: l, connection: on, counts: l.note(false)}
}

// traffic sums up what began after a Unix time.
func (l *link) traffic(since float64) map[string]int64 {
	sums := map[string]int64{"requests": 0, "refused": 0, "connections": 0, "bytes_sent": 0, "bytes_received": 0}
	l.Lock()
	defer l.Unlock()
	for _, entry := range l.log {
		switch {
		case entry.began.UnixMicro() < int64(since*1e6):
		case entry.isConnection:
			sums["connections"]++
		default:
			sums["requests"]++
			sums["bytes_sent"] += entry.sent.Load()
			sums["bytes_received"] += entry.received.Load()
			if entry.refused.Load() {
				sums["refused"]++
			}
		}
	}
	return sums
}

func (l *link) chance(share float64) bool {
	l.Lock()
	defer l.Unlock()
	return share > 0 && l.dice.Float64() < share
}

// overloaded allows a burst of a fifth of a second's requests.
func (l *link) overloaded() bool {
	l.Lock()
	defer l.Unlock()
	if l.admission.free.After(time.Now()) {
		return true
	}
	l.admission.take(1, l.RequestsPerSecond, 200*time.Millisecond)
	return false
}

// admit waits as long as the reply is delayed, and says whether the request may be served.
func (x *exchange) admit() bool {
	refused := x.link.overloaded()
	x.counts.refused.Store(refused)
	sleep(x.link.DelayMs)
	if !refused && x.link.chance(x.link.LateShare) {
		sleep(x.link.LateMs)
	}
	return !refused
}

// send replies with the bytes from start to stop of an endless repetition of the pattern.
func (x *exchange) send(status int, pattern []byte, start, stop int64) {
	x.w.Header().Set("Content-Length", strconv.FormatInt(stop-start, 10))
	x.w.WriteHeader(status)
	if x.r.Method == "HEAD" {
		return
	}
	rate := x.link.ConnectionRate
	if stop-start >= 1<<20 && x.link.chance(x.link.SlowShare) {
		rate = x.link.SlowRate
	}
	eachPiece(pattern, start, stop, pieceSize(x.link.TotalRate), func(piece []byte) bool {
		x.pace(len(piece), rate, &x.link.total, x.link.TotalRate)
		n, err := x.w.Write(piece)
		x.counts.received.Add(int64(n))
		return err == nil
	})
}

// Read gives the request's body.
func (x *exchange) Read(buffer []byte) (int, error) {
	n, err := x.r.Body.Read(buffer)
	if most := x.link.CutAfterBytes; most > 0 && n > 0 {
		if excess := x.connection.uploaded.Add(int64(n)) - most; excess > 0 {
			n, err = n-int(smaller(excess, int64(n))), errCut
		}
	}
	x.counts.sent.Add(int64(n))
	shared, rate := &x.link.total, x.link.TotalRate
	if x.link.UpRate > 0 {
		shared, rate = &x.link.up, x.link.UpRate
	}
	if x.unpaced += n; err != nil || int64(x.unpaced) >= pieceSize(rate)/2 {
		x.pace(x.unpaced, x.link.ConnectionRate, shared, rate)
		x.unpaced = 0
	}
	if err == errCut {
		x.connection.socket.(*net.TCPConn).SetLinger(0)
		x.connection.socket.Close()
	} else if err == io.ErrUnexpectedEOF {
		err = errCut // io.ReadFull uses the other for a clean end within its buffer.
	}
	return n, err
}

var errCut = errors.New("the connection was cut")

func (x *exchange) pace(size int, ownRate float64, shared *pacer, sharedRate float64) {
	const slack = 5 * time.Millisecond // lost time that may be made up, since a sleeper wakes late
	ownTurn := x.connection.pacer.take(float64(size), ownRate*1e6, slack)
	sharedTurn := shared.take(float64(size), sharedRate*1e6, slack)
	time.Sleep(time.Until(ownTurn))
	time.Sleep(time.Until(sharedTurn))
}

// pieceSize is large on a fast link, to save CPU, and small on a thin one, so that connections take fair turns.
func pieceSize(rate float64) int64 {
	if rate == 0 {
		return 1 << 18
	}
	return int64(1<<14 + 1<<18*rate/(rate+50))
}

type pacer struct {
	sync.Mutex
	free time.Time
}

// take reserves n units at the given rate, and says when they may pass.
func (p *pacer) take(n, perSecond float64, slack time.Duration) time.Time {
	if perSecond == 0 {
		return time.Time{}
	}
	p.Lock()
	defer p.Unlock()
	if earliest := time.Now().Add(-slack); p.free.Before(earliest) {
		p.free = earliest
	}
	p.free = p.free.Add(time.Duration(n / perSecond * 1e9))
	return p.free
}

func sleep(ms float64) { time.Sleep(time.Duration(ms * 1e6)) }

func smaller(a, b int64) int64 {
	if a < b {
		return a
	}
	return b
}
