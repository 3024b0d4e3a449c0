package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// tokenVariable holds what the HTTPS server demands, and the client sends.
const tokenVariable = "BENCH_TOKEN"

// serveWeb serves HTTPS for name, and writes its certificate to rootFile.
func serveWeb(address, name, rootFile string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 1),
		IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	if err := os.WriteFile(rootFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644); err != nil {
		return err
	}
	ln, err := tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}})
	if err != nil {
		return err
	}
	fmt.Println("ready")
	// Text in a key's own alphabet is the hardest to search for one.
	random := make([]byte, chunkSize/4*3)
	rand.Read(random)
	chunk := base64.StdEncoding.AppendEncode(nil, random)
	return http.Serve(ln, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch {
		case r.Header.Get("Authorization") != "Bearer "+os.Getenv(tokenVariable):
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/download":
			for err == nil {
				_, err = w.Write(chunk)
			}
		case r.URL.Path == "/events":
			w.Header().Set("Content-Type", "text/event-stream")
			for ; err == nil; err = http.NewResponseController(w).Flush() {
				time.Sleep(2 * time.Millisecond)
				fmt.Fprintf(w, eventFormat, time.Now().UnixNano())
			}
		default:
			_, _ = w.Write(chunk[:messageSize]) // the client reports failures
		}
	}))
}

const eventFormat = "data: %020d\n\n"

// getter fetches a path over a kept HTTP/1.1 connection, and gives the body to read.
type getter func(path string, read func(io.Reader) error) error

func overHTTPS(workload func(getter, time.Duration) (float64, error)) func(route, time.Duration) (float64, error) {
	return func(r route, d time.Duration) (float64, error) {
		transport := &http.Transport{Proxy: http.ProxyURL(r.proxy), MaxIdleConnsPerHost: webClients, Dial: func(network, address string) (net.Conn, error) {
			conn, err := net.Dial(network, address)
			if err == nil {
				err = conn.SetDeadline(r.deadline)
			}
			return conn, err
		}}
		defer transport.CloseIdleConnections()
		get := func(path string, read func(io.Reader) error) error {
			request, err := http.NewRequest(http.MethodGet, "https://"+r.server+path, nil)
			if err != nil {
				return err
			}
			request.Header.Set("Authorization", "Bearer "+os.Getenv(tokenVariable))
			response, err := transport.RoundTrip(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("the answer was %s", response.Status)
			}
			return read(response.Body)
		}
		if err := get("/", discard); err != nil { // so that no handshake is timed
			return 0, err
		}
		return workload(get, d)
	}
}

func discard(body io.Reader) error {
	_, err := io.Copy(io.Discard, body)
	return err
}

func webRequests(get getter, d time.Duration) (float64, error) {
	return rate(d, func(bool) error { return get("/", discard) })
}

const webClients = 16

// webCrowd is webRequests on several connections at once.
func webCrowd(get getter, d time.Duration) (total float64, err error) {
	for _, d := range []time.Duration{d / 2, d} { // the first pass makes the connections
		var clients errgroup.Group
		var done atomic.Int64
		start := time.Now()
		for range webClients {
			clients.Go(func() (err error) {
				for ; err == nil && time.Since(start) < d; done.Add(1) {
					err = get("/", discard)
				}
				return err
			})
		}
		if err := clients.Wait(); err != nil {
			return 0, err
		}
		total = float64(done.Load()) / time.Since(start).Seconds()
	}
	return total, nil
}

func webDownload(get getter, d time.Duration) (chunks float64, err error) {
	chunk := make([]byte, chunkSize)
	err = get("/download", func(body io.Reader) (err error) {
		chunks, err = rate(d, func(bool) error {
			_, err := io.ReadFull(body, chunk)
			return err
		})
		return err
	})
	return chunks * gigabitsPerChunk, err
}

// webEvents returns the median milliseconds from the server's write to the client's read.
func webEvents(get getter, d time.Duration) (float64, error) {
	var delays []float64
	event := fmt.Appendf(nil, eventFormat, 0)
	err := get("/events", func(body io.Reader) error {
		_, err := rate(d, func(bool) error {
			if _, err := io.ReadFull(body, event); err != nil {
				return err
			}
			now, sent := time.Now().UnixNano(), int64(0)
			_, err := fmt.Sscanf(string(event), "data: %d", &sent)
			delays = append(delays, float64(now-sent)/1e6)
			return err
		})
		return err
	})
	if err != nil {
		return 0, err
	}
	slices.Sort(delays)
	return delays[len(delays)/2], nil
}
