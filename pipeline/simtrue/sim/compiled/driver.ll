; The loops around the kernels, in LLVM's assembly language.
;
; A kernel works on `work`, which has a slot of $LANES numbers for each scalar: one for each of the simulations from
; `first` on. Past `last`, that simulation is repeated. Its `operands` are its slots' places in `work`, in bytes.

%Call = type { ptr, ptr, i64 }          ; a kernel, its operands, and the bits of a step's number that skip it
%Phase = type { ptr, i64, i64 }         ; calls, their number, and the steps for which they are repeated
%Stream = type { i64, ptr, i64, i64 }   ; a slot, an array's entry, and the bytes to the next simulation and step

define void @run(ptr %work, ptr %phases, i64 %count, i64 %from, i64 %last) {
entry:
  br label %block
block:
  %first = phi i64 [ %from, %entry ], [ %next_first, %block_done ]
  br label %phase
phase:
  %p = phi i64 [ 0, %block ], [ %next_p, %phase_done ]
  %phase_at = getelementptr %Phase, ptr %phases, i64 %p
  %own = load %Phase, ptr %phase_at
  %calls = extractvalue %Phase %own, 0
  %length = extractvalue %Phase %own, 1
  %steps = extractvalue %Phase %own, 2
  br label %step
step:
  %k = phi i64 [ 0, %phase ], [ %next_k, %step_done ]
  br label %call
call:
  %c = phi i64 [ 0, %step ], [ %next_c, %call_done ]
  %call_at = getelementptr %Call, ptr %calls, i64 %c
  %own_call = load %Call, ptr %call_at
  %skipping = extractvalue %Call %own_call, 2
  %bits = and i64 %k, %skipping
  %is_due = icmp eq i64 %bits, 0
  br i1 %is_due, label %due, label %call_done
due:
  %kernel = extractvalue %Call %own_call, 0
  %operands = extractvalue %Call %own_call, 1
  call void %kernel(ptr %work, ptr %operands, i64 %first, i64 %last, i64 %k)
  br label %call_done
call_done:
  %next_c = add i64 %c, 1
  %more_calls = icmp slt i64 %next_c, %length
  br i1 %more_calls, label %call, label %step_done
step_done:
  %next_k = add i64 %k, 1
  %more_steps = icmp slt i64 %next_k, %steps
  br i1 %more_steps, label %step, label %phase_done
phase_done:
  %next_p = add i64 %p, 1
  %more_phases = icmp slt i64 %next_p, %count
  br i1 %more_phases, label %phase, label %block_done
block_done:
  %next_first = add i64 %first, $LANES
  %more_blocks = icmp sle i64 %next_first, %last
  br i1 %more_blocks, label %block, label %done
done:
  ret void
}

; The operands of the next two kernels are a count, and then so many streams.

define void @read(ptr %work, ptr %operands, i64 %first, i64 %last, i64 %k) {
  call void @copy(ptr %work, ptr %operands, i64 %first, i64 %last, i64 %k, i1 true)
  ret void
}

define void @write(ptr %work, ptr %operands, i64 %first, i64 %last, i64 %k) {
  call void @copy(ptr %work, ptr %operands, i64 %first, i64 %last, i64 %k, i1 false)
  ret void
}

define void @copy(ptr %work, ptr %operands, i64 %first, i64 %last, i64 %k, i1 %reads) {
entry:
  %count = load i64, ptr %operands
  %streams = getelementptr i64, ptr %operands, i64 1
  br label %lane
lane:
  %l = phi i64 [ 0, %entry ], [ %next_l, %lane_done ]
  %own_simulation = add i64 %first, %l
  %simulation = call i64 @llvm.smin.i64(i64 %own_simulation, i64 %last)
  %of_lane = getelementptr double, ptr %work, i64 %l
  br label %stream
stream:
  %s = phi i64 [ 0, %lane ], [ %next_s, %stream ]
  %stream_at = getelementptr %Stream, ptr %streams, i64 %s
  %own = load %Stream, ptr %stream_at
  %place = extractvalue %Stream %own, 0
  %array = extractvalue %Stream %own, 1
  %by_simulation = extractvalue %Stream %own, 2
  %by_step = extractvalue %Stream %own, 3
  %in_work = getelementptr i8, ptr %of_lane, i64 %place
  %to_simulation = mul i64 %by_simulation, %simulation
  %to_step = mul i64 %by_step, %k
  %row = getelementptr i8, ptr %array, i64 %to_simulation
  %in_array = getelementptr i8, ptr %row, i64 %to_step
  %source = select i1 %reads, ptr %in_array, ptr %in_work
  %target = select i1 %reads, ptr %in_work, ptr %in_array
  %number = load double, ptr %source
  store double %number, ptr %target
  %next_s = add i64 %s, 1
  %more_streams = icmp slt i64 %next_s, %count
  br i1 %more_streams, label %stream, label %lane_done
lane_done:
  %next_l = add i64 %l, 1
  %more_lanes = icmp slt i64 %next_l, $LANES
  br i1 %more_lanes, label %lane, label %done
done:
  ret void
}
