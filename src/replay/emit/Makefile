# `make run` builds the reproducer and runs it. reproduce.c says what it does.
CFLAGS ?= -O1 -g -Wall
LDLIBS += @LIBRARIES@

reproduce: reproduce.c launch.h common.h
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ reproduce.c $(LDLIBS)

run check: reproduce
	./reproduce

clean:
	rm -f reproduce

.PHONY: run check clean
