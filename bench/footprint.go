package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// A footprint is what some processes hold. Kernel memory is not counted.
type footprint struct {
	megabytes   float64 // proportional set size
	descriptors int
}

// footprint adds up p, its helper and all their descendants, except the load program.
func (p *process) footprint() (total footprint, err error) {
	pids := []string{strconv.Itoa(p.cmd.Process.Pid)}
	if p.helper != nil {
		pids = append(pids, strconv.Itoa(p.helper.cmd.Process.Pid))
	}
	children, err := processTree()
	if err != nil {
		return total, err
	}
	pss := regexp.MustCompile(`(?m)^Pss:\s+(\d+) kB`)
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
		dir := "/proc/" + pids[i]
		if cmdline, _ := os.ReadFile(dir + "/cmdline"); string(cmdline) == loadPath+"\x00" {
			continue
		}
		memory, err := os.ReadFile(dir + "/smaps_rollup")
		if i > 0 && (errors.Is(err, syscall.ESRCH) || errors.Is(err, fs.ErrNotExist)) {
			continue // a child that has ended
		}
		// An undumpable process's fd folder is for root alone; fdinfo is not.
		descriptors, fdErr := os.ReadDir(dir + "/fdinfo")
		if err := errors.Join(err, fdErr); err != nil {
			return total, err
		}
		match := pss.FindSubmatch(memory)
		if match == nil {
			return total, fmt.Errorf("%s/smaps_rollup gives no Pss", dir)
		}
		kibibytes, _ := strconv.ParseFloat(string(match[1]), 64)
		total.megabytes += kibibytes * 1024 / 1e6
		total.descriptors += len(descriptors)
	}
	return total, nil
}

// processTree maps each process of the lab to its children.
func processTree() (map[string][]string, error) {
	dirs, err := filepath.Glob("/proc/[0-9]*")
	children := map[string][]string{}
	for _, dir := range dirs {
		status, _ := os.ReadFile(dir + "/status") // empty if it has ended
		if _, rest, ok := strings.Cut(string(status), "\nPPid:\t"); ok {
			parent, _, _ := strings.Cut(rest, "\n")
			children[parent] = append(children[parent], filepath.Base(dir))
		}
	}
	return children, err
}
