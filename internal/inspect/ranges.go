package inspect

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
)

// byteRange is what a client asked for. A range could cut a secret into pieces
// too small to know, so more is fetched on each side, masked and dropped.
type byteRange struct {
	first, last int64 // last is math.MaxInt64 for "to the end"
	suffix      int64 // if not 0, so many bytes from the end
	margin      int64
}

// widenRange rewrites a request's Range. It drops a list of ranges, as a server
// may, and then returns nil.
func widenRange(header http.Header, margin int64) *byteRange {
	spec := strings.ToLower(strings.Join(header["Range"], ","))
	if !strings.Contains(spec, "bytes") {
		return nil // none, or one that counts a list's items
	}
	header.Del("Range")
	from, to, ok := strings.Cut(strings.TrimPrefix(spec, "bytes="), "-")
	first, err1 := strconv.ParseUint(cmp.Or(from, "0"), 10, 62)
	last, err2 := strconv.ParseUint(cmp.Or(to, "0"), 10, 62)
	b := &byteRange{first: int64(first), last: int64(last), margin: margin}
	switch {
	case !ok || err1 != nil || err2 != nil, from == "" && last == 0, to != "" && last < first:
		return nil
	case from == "":
		b.suffix, b.last = b.last, math.MaxInt64
		spec = fmt.Sprintf("bytes=-%d", b.suffix+margin)
	case to == "":
		b.last = math.MaxInt64
		spec = fmt.Sprintf("bytes=%d-", max(0, b.first-margin))
	default:
		spec = fmt.Sprintf("bytes=%d-%d", max(0, b.first-margin), b.last+margin)
	}
	header.Set("Range", spec)
	return b
}

func isPartial(r *http.Response) bool {
	unit := strings.ToLower(r.Header.Get("Content-Range"))
	return r.StatusCode == http.StatusPartialContent &&
		(strings.HasPrefix(unit, "bytes") || strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "byteranges"))
}

// narrow turns the response to the wider range into the one that was asked for.
func (b *byteRange) narrow(r *http.Response, body io.Reader) (io.Reader, error) {
	var from, to int64
	var size string
	_, err := fmt.Sscanf(r.Header.Get("Content-Range"), "bytes %d-%d/%s", &from, &to, &size)
	if b == nil || err != nil || from < 0 || to < from {
		return nil, unmaskable("it is a part that was not asked for")
	}
	total, err := strconv.ParseInt(size, 10, 64)
	known := err == nil
	first, last := b.first, min(b.last, to)
	if b.suffix > 0 {
		first = max(0, to+1-b.suffix)
	}
	if !known || to+1 < total { // it stops short of the end, so its own end is a margin
		last = min(last, to-b.margin)
	}
	switch {
	case known && first >= total:
		r.StatusCode, first, last = http.StatusRequestedRangeNotSatisfiable, from, from-1
		r.Header.Set("Content-Range", "bytes */"+size)
	case from > max(0, first-b.margin) || last < first:
		return nil, unmaskable("it is a part that was not asked for")
	default:
		r.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", first, last, size))
	}
	r.ContentLength = last + 1 - first
	r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	r.Header.Del("Content-Md5")
	r.Header.Del("Content-Digest")
	if _, err := io.CopyN(io.Discard, body, first-from); err != nil {
		return nil, err
	}
	return io.MultiReader(io.LimitReader(body, r.ContentLength), discarding{io.LimitReader(body, 2*b.margin)}), nil
}

// discarding reads the margin to its end, so that the connection can be used again.
type discarding struct{ io.Reader }

func (d discarding) Read([]byte) (int, error) {
	_, _ = io.Copy(io.Discard, d.Reader) // the client has all of its part
	return 0, io.EOF
}
