package inspect

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"slices"
	"strings"
)

// unmaskable is a response in which an echo of a secret could not be found.
type unmaskable string

func (u unmaskable) Error() string {
	return "the response is withheld, because " + string(u) + " and could hide a secret"
}

// askForMaskable has the server answer in a form that can be searched.
// Compression would also let a response's size tell what is in it.
func (x *exchange) askForMaskable(header http.Header) {
	header.Del("Sec-Websocket-Extensions")
	header.Del("Grpc-Accept-Encoding")
	header.Del("Connect-Accept-Encoding")
	x.part = widenRange(header, int64(x.use.Mask.Reach()))
}

func (x *exchange) maskHeader(header http.Header) {
	if x.keys == nil {
		return
	}
	if cookies, ok := header["Set-Cookie"]; ok {
		header["Set-Cookie"] = slices.DeleteFunc(cookies, func(line string) bool { return !x.keys.KeepsCookie(line) })
	}
	x.use.Mask.Header(header)
}

func (x *exchange) maskResponse(r *http.Response) error {
	if r.StatusCode == http.StatusSwitchingProtocols {
		socket, ok := r.Body.(io.ReadWriteCloser)
		if !ok || !x.webSocket || r.Header["Sec-Websocket-Extensions"] != nil {
			return unmaskable("it switches to a protocol that was not asked for")
		}
		r.Status, r.Trailer, r.Body = "", nil, newMaskedSocket(socket, x.use.Mask)
		x.maskHeader(r.Header)
		return nil
	}
	if r.Request.Method == http.MethodHead || r.StatusCode == http.StatusNotModified || r.ContentLength == 0 {
		return nil
	}
	if codings(r.Header, "Grpc-Encoding")+codings(r.Header, "Connect-Content-Encoding") != "" {
		return unmaskable("its messages are compressed")
	}
	mask := x.use.Mask.Reader
	if isFramed(r) {
		mask = x.use.Mask.FrameReader
	}
	body, err := decompress(r)
	if err != nil {
		return err
	}
	body = mask(body)
	if isPartial(r) {
		if body, err = x.part.narrow(r, body); err != nil {
			return err
		}
	}
	r.Body = struct {
		io.Reader
		io.Closer
	}{body, r.Body}
	return nil
}

// isFramed reports whether a body is an open-ended run of binary messages.
// An event of text ends in a line feed, which no value has.
func isFramed(r *http.Response) bool {
	kind := strings.ToLower(r.Header.Get("Content-Type"))
	return r.ContentLength < 0 && slices.ContainsFunc([]string{
		"application/grpc", "application/connect+", "application/vnd.amazon.eventstream", "application/vnd.docker.", "application/vnd.kubernetes.protobuf",
	}, func(prefix string) bool { return strings.HasPrefix(kind, prefix) })
}

func codings(header http.Header, name string) string {
	if all := strings.ToLower(strings.Join(header[name], ",")); all != "identity" {
		return all
	}
	return ""
}

// decompress serves for a server that compresses although it was asked not to.
func decompress(r *http.Response) (body io.Reader, err error) {
	switch coding := codings(r.Header, "Content-Encoding"); {
	case coding == "":
		return r.Body, nil
	case isPartial(r):
		return nil, unmaskable("it is a part of something compressed")
	case coding == "gzip", coding == "x-gzip":
		body, err = gzip.NewReader(r.Body)
	case coding == "deflate":
		body, err = zlib.NewReader(r.Body)
	default:
		return nil, unmaskable("it is compressed with something other than gzip or deflate")
	}
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Md5", "Content-Digest"} {
		r.Header.Del(name)
	}
	r.ContentLength = -1
	return body, err
}
