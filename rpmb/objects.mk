# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += rpmb/spec.o rpmb/counter.o rpmb/device.o
