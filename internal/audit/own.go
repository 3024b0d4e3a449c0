package audit

import "net/url"

// Reader returns a Reader that opens no other sandbox's files.
func (l *Log) Reader(filter Filter) *Reader {
	r := NewReader(l.dir, filter)
	r.owner = url.PathEscape(l.agentID)
	return r
}

// ReaderOf returns a Reader of all that one sandbox recorded in dir.
func ReaderOf(dir, agentID string) *Reader {
	return (&Log{dir: dir, agentID: agentID}).Reader(Filter{})
}

// Written returns a channel that is closed once another record is in the files.
func (l *Log) Written() <-chan struct{} { return l.written.Next() }
