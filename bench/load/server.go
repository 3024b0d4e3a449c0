package main

import (
	"io"
	"net"
)

func serve(ln net.Listener) error {
	for {
		conn, err := ln.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_ = answer(conn) // the client reports failures
		}()
	}
}

func answer(conn net.Conn) error {
	message := make([]byte, messageSize)
	op := message[:1]
	_, err := io.ReadFull(conn, op)
	if err != nil {
		return err
	}
	switch op[0] {
	case opSend:
		for chunk := make([]byte, chunkSize); err == nil; {
			_, err = conn.Write(chunk)
		}
	case opTake:
		for chunk := make([]byte, chunkSize); chunk[0] != lastChunk; {
			if _, err := io.ReadFull(conn, chunk); err != nil {
				return err
			}
		}
		_, err = conn.Write(op)
	case opEcho:
		for n := len(op); err == nil; {
			if _, err = conn.Write(message[:n]); err == nil {
				n, err = conn.Read(message)
			}
		}
	case opGreet:
		_, err = conn.Write(op)
	}
	return err
}
