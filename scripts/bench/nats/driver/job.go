package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"
)

// The driver's side of its talk with the harness: arguments in, cues and figures out.
type job struct {
	arguments map[string]string
	answers   *bufio.Reader
}

type figures map[string]float64

func readJob() job {
	arguments := map[string]string{}
	for _, word := range os.Args[1:] {
		name, value, _ := strings.Cut(word, "=")
		arguments[name] = value
	}
	return job{arguments, bufio.NewReader(os.Stdin)}
}

// number is 0 for an argument that was not given.
func (j job) number(name string) int {
	value, _ := strconv.Atoi(j.arguments[name])
	return value
}

func (j job) duration(secondsName string) time.Duration {
	return must(time.ParseDuration(j.arguments[secondsName] + "s"))
}

func (j job) cue(line string) {
	fmt.Println(line)
	must(j.answers.ReadString('\n'))
}

func must[Value any](value Value, err error) Value {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
