; The loop around a plan's instructions, in LLVM's assembly language. codegen.py fills the gaps.
;
; It reads *pieces*: whole words, of which the first may go on from an earlier call and the last may
; be unfinished. It gives the place after the last piece, or -1 if a guard failed.

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
$declarations

define i64 @run(i64 %first_place, i64 %pieces, ptr noalias %ids, ptr noalias %stops,
                ptr noalias %saved, ptr noalias %memory, ptr noalias %verdicts, ptr noalias %record) {
entry:
  %sums = alloca [$sum_bytes x i8], align 8  ; a local copy, which can live in registers
  call void @llvm.memcpy.p0.p0.i64(ptr %sums, ptr %saved, i64 $sum_bytes, i1 false)
  br label %piece

piece:  ; a new word opens with the start token, if there is a BOS or the word is empty
  %p = phi i64 [0, %entry], [%p.next, %restart]
  %start = phi i64 [0, %entry], [%stop, %restart]
  %begun = phi i64 [%first_place, %entry], [0, %restart]
  %stop.at = getelementptr i64, ptr %stops, i64 %p
  %stop = load i64, ptr %stop.at
  %fresh = icmp eq i64 %begun, 0
  %empty = icmp eq i64 %start, %stop
  %may_open = or i1 %empty, $has_bos
  %opens = and i1 %fresh, %may_open
  br i1 %opens, label %one_place, label %fetch

fetch:  ; take several symbols at once while at least one more follows them
  %at = phi i64 [%start, %piece], [%unread, %one_done], [%at.skipped, %several_done]
  %t.next = phi i64 [%begun, %piece], [%places, %one_done], [%t.skipped, %several_done]
  %next_ids = getelementptr i32, ptr %ids, i64 %at
  %at.skipped = add i64 %at, $lanes
  %has_several = icmp slt i64 %at.skipped, %stop
  %may_take = and i1 %has_several, $takes_several
  br i1 %may_take, label %several_places, label %fetch_one

several_places:
$at_several_places
  br label %several_done
several_done:
  %t.skipped = add i64 %t.next, $lanes
  br label %fetch

fetch_one:
  %id = load i32, ptr %next_ids
  %at.next = add i64 %at, 1
  br label %one_place
one_place:
  %token = phi i32 [$start_token, %piece], [%id, %fetch_one]
  %unread = phi i64 [%start, %piece], [%at.next, %fetch_one]
  %t = phi i64 [0, %piece], [%t.next, %fetch_one]
$at_one_place
  br label %one_done
one_done:
  %places = add i64 %t, 1
  %goes_on = icmp slt i64 %unread, %stop
  br i1 %goes_on, label %fetch, label %finish

finish:
$at_the_end
  %p.next = add i64 %p, 1
  %another = icmp slt i64 %p.next, %pieces
  br i1 %another, label %restart, label %done
restart:
  call void @llvm.memset.p0.i64(ptr %sums, i8 0, i64 $sum_bytes, i1 false)
  br label %piece

done:
  call void @llvm.memcpy.p0.p0.i64(ptr %saved, ptr %sums, i64 $sum_bytes, i1 false)
  ret i64 %places
failed:
  ret i64 -1
}
