# SPDX-License-Identifier: GPL-2.0
# Builds each tests/programs/NAME.c as $(O)/NAME. Runs in tests/.
CFLAGS := -O2 -g -Wall -Wextra -pthread -I..
LDLIBS := -Wl,--as-needed -lcrypto -lm

all: $(patsubst programs/%.c,$(O)/%,$(wildcard programs/*.c))

$(O)/%: programs/%.c
	$(CC) $(CFLAGS) -MMD -MP -MF $@.d -o $@ $< $(LDLIBS)

-include $(wildcard $(O)/*.d)
