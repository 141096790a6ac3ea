//! Text files as people save them.

use isoshard::{Error, ErrorKind};
use isoshard_data::arrow::array::BooleanArray;
use isoshard_data::arrow::datatypes::DataType;
use isoshard_data::{Csv, Table};

use crate::support::*;

fn read_with(bytes: impl AsRef<[u8]>, options: Csv) -> Result<Table, Error> {
    Table::read_csv(Folder::new().write("t.csv", bytes), &options)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Table, Error> {
    read_with(bytes, Csv::new())
}

#[test]
fn every_way_to_save_a_table_gives_the_clean_one() {
    let clean = "town,people,share\nZürich,421878,0.25\n\"Bern, BE\",134794,1.5\nChur,37082,3\n";
    let expected = batch([
        ("town", texts(["Zürich", "Bern, BE", "Chur"])),
        ("people", ints([421_878, 134_794, 37_082])),
        ("share", floats([0.25, 1.5, 3.0])),
    ]);
    let german = "town;people;share\nZürich;421.878;0,25\nBern, BE;134.794;1,5\nChur;37.082;3\n";
    let saved = [
        clean.to_owned(),
        clean.trim_end().to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace('\n', "\n\n , ,\n"),
        clean.replace('\n', ",,\n"),
        clean.replace(",0.25", ",\"0,25\"").replace(",1.5", ",\"1,5\""),
        clean
            .replace("421878", "\"421,878\"")
            .replace("37082", " +37082 ")
            .replace("0.25", "2.5E-1"),
        format!("Swiss towns\n\n{clean}"),
        format!("Swiss towns, 2020\n{clean}"),
        format!("Swiss towns,,\nSource: a census,,\n,,\n{clean}"),
        format!("Swiss towns,,\nRegion:,North,\nYear:,2024,\n,,\n{clean}"),
        format!("Swiss towns, by size, 2020\n{clean}"),
        format!("Title,Author,Licence\n\n{clean}"),
        german
            .replace(';', "\"; \"")
            .replace('\n', "\"\n\"")
            .replacen("town", "\"town", 1)
            .trim_end_matches('"')
            .to_owned(),
        german.to_owned(),
        german.replace(';', "\t"),
        german.replace(';', "|"),
        german.replace(';', " ; "),
        german.replace('.', "\u{202f}"),
        format!("sep=;\r\n{german}"),
        format!("Towns, people, and shares;;\n\n{german}"),
    ];
    for text in saved {
        assert_eq!(read(&text).and_then(|table| table.to_batch()), Ok(expected.clone()), "{text}");
    }
    let utf16 = "\u{feff}".encode_utf16().chain(german.encode_utf16()).flat_map(u16::to_le_bytes);
    assert_holds(read(Vec::from_iter(utf16)), &expected);
    let latin = Vec::from_iter(clean.chars().map(|it| it as u8));
    assert_holds(read_with(&latin, Csv::new().encoding("windows-1252")), &expected);
    assert_refused(read(latin), ErrorKind::Format, "line 2 is not UTF-8");
}

#[test]
fn text_stays_text() {
    let found = read(
        "zip,id,code,x,ok,,x,size\n01234,12345678901234567890,NA,NA,TRUE,a,,5\" nail\n10115,1,NO,-2,false,b,,'=A1\n",
    );
    let expected = batch([
        ("zip", texts(["01234", "10115"])),
        ("id", texts(["12345678901234567890", "1"])),
        ("code", texts(["NA", "NO"])),
        ("x", ints([None, Some(-2)])),
        ("ok", std::sync::Arc::new(BooleanArray::from(vec![true, false]))),
        ("column_6", texts(["a", "b"])),
        ("x_2", floats([None, None])),
        ("size", texts(["5\" nail", "=A1"])),
    ]);
    assert_holds(found, &expected);
    assert_holds(
        read("name\nSmith, J\nDoe\nRoe\n"),
        &batch([("name", texts(["Smith, J", "Doe", "Roe"]))]),
    );
    assert_holds(
        read("land,2019,2020\nCH,1,2\n"),
        &batch([("land", texts(["CH"])), ("2019", ints([1])), ("2020", ints([2]))]),
    );
}

#[test]
fn a_title_is_told_from_the_header_of_a_narrow_table() {
    let names = |text| {
        Vec::from_iter(
            read(text).unwrap().schema().fields().iter().map(|field| field.name().clone()),
        )
        .join("|")
    };
    for (text, expected) in [
        ("Sales, May 2024\ntown,price\nOslo,1\n", "town|price"),
        ("Sales, May\nOslo, 3 June\n\ntown;price\nOslo;0,5\nBern;1,5\nChur;2,5\n", "town|price"),
        ("Prices\n\nprice\n1\n2\n", "price"),
        ("Staff, all offices\n\nname,office,role\nAnn,Oslo,dev\n", "name|office|role"),
        ("name\nSmith, John\nDoe, Jane\n", "name"),
        ("name, born\nAnn,1990\nBob,1985\n", "name|born"),
        ("name,born\nAnn,1990\nBob,1985\n", "name|born"),
        ("a,b,\nx,y,z\nx,y,z\n", "a|b|column_3"),
    ] {
        assert_eq!(names(text), expected, "{text}");
    }
}

#[test]
fn a_formula_is_written_as_text() {
    let (folder, table) =
        (Folder::new(), table([("=a", texts(["=1+1", "'@b", "c"])), ("n", ints([-1, 2, 3]))]));
    let written = |options| {
        table.write_csv(folder.path("t.csv"), &options).unwrap();
        std::fs::read_to_string(folder.path("t.csv")).unwrap()
    };
    assert_eq!(written(Csv::new()), "'=a,n\n'=1+1,-1\n''@b,2\nc,3\n");
    assert_eq!(written(Csv::new().verbatim().no_header()), "=1+1,-1\n'@b,2\nc,3\n");
}

#[test]
fn what_is_ambiguous_names_its_line_and_the_option_that_settles_it() {
    let x = |values: [f64; 2]| batch([("x", floats(values))]);
    let only_x = |table: Result<Table, Error>| table?.select(&["x"]);
    let unclear = "a;x\nb;2\nc;1.234\n";
    assert_refused(
        read(unclear),
        ErrorKind::Format,
        r#"t.csv: line 3: "1.234" in the column "x" may have a fraction or a group of thousands"#,
    );
    assert_holds(only_x(read_with(unclear, Csv::new().decimal_mark('.'))), &x([2.0, 1.234]));
    assert_holds(
        only_x(read_with(unclear, Csv::new().decimal_mark(','))),
        &batch([("x", ints([2, 1234]))]),
    );
    assert_holds(only_x(read(unclear.replace(';', ","))), &x([2.0, 1.234]));
    assert_refused(read("a,x\nb,\"1,234\"\n"), ErrorKind::Format, "Csv::decimal_mark");
    assert_refused(
        read("a;x\nb;1,5\nc;2.5\n"),
        ErrorKind::Format,
        r#"line 3: "2.5" in the column "x" is no number with a decimal comma, which line 2 has"#,
    );

    assert_refused(
        read("\nb,0.5\nc,1\n"),
        ErrorKind::Format,
        "line 2 should name the columns, but has the number 0.5",
    );
    assert_holds(
        read_with("b,0.5\nc,1\n", Csv::new().no_header()),
        &batch([("column_1", texts(["b", "c"])), ("column_2", floats([0.5, 1.0]))]),
    );
    assert_holds(
        read_with("a,b\r\n7,x\r\n8,9\r\n", Csv::new().header_line(2)),
        &batch([("7", ints([8])), ("x", ints([9]))]),
    );
    assert_refused(
        read("a,x\nb,1\nc,1,5\nd,2\n"),
        ErrorKind::Format,
        "line 3 has 3 cells, and there are 2 columns",
    );
    assert_refused(
        read("a,x\nunit,kg\nb,1\n"),
        ErrorKind::Format,
        "line 1 and line 2 could each be the header",
    );
    assert_refused(read("picks,x\n\"1,2\",3.125\n"), ErrorKind::Format, r#"line 2: "3.125""#);
    assert_refused(
        read("name, town\nAnn,Oslo\nBob,Bern\n"),
        ErrorKind::Format,
        "could each be the header",
    );
    assert_refused(read(" \n"), ErrorKind::Format, "it is empty");
}

#[test]
fn a_given_type_is_kept_to() {
    let typed = |text: &str, of| {
        read_with(format!("a,x\nb,007\n\nc,{text}\n"), Csv::new().column("x", of))?.select(&["x"])
    };
    assert_holds(typed("1", DataType::Float64), &batch([("x", floats([7.0, 1.0]))]));
    assert_refused(
        typed("oops", DataType::Float64),
        ErrorKind::Format,
        r#"line 4: "oops" in the column "x" is not a number"#,
    );
    assert_refused(
        typed("1.5", DataType::Int32),
        ErrorKind::Format,
        "line 4: \"1.5\" in the column \"x\" is not an integer",
    );
    assert_refused(
        typed("300", DataType::UInt8),
        ErrorKind::Format,
        "line 4: \"300\" in the column \"x\": it does not fit UInt8",
    );
    assert_refused(typed("1", DataType::Date32), ErrorKind::Format, "line 2");
    assert_refused(
        read_with("a\nb\n", Csv::new().column("x", DataType::Utf8)),
        ErrorKind::Argument,
        r#"the columns are ["a"]"#,
    );
}

#[test]
fn every_way_to_list_edges_gives_the_same() {
    let read = |text: &str| Table::read_edge_list(Folder::new().write("edges", text), &Csv::new());
    let expected = batch([
        ("source", ints([1, 2, 30])),
        ("target", ints([2, 30, 1])),
        ("weight", floats([0.5, 2.0, 1.0])),
    ]);
    for text in [
        "1 2 0.5\n2 30 2\n30 1 1\n",
        "\u{feff}# from, to\r\n% more\r\n\r\n  1   2\t0.5 # first\r\n2 30 2\r\n# last\r\n30 1 1",
        "# a\tb\n1\t2\t0.5\n# c\n2\t30\t2\n30\t1\t1\n",
        "1 2 {'weight': 0.5}\n2 30 {'colour': 'red', 'weight': 2, 'x': 1}\n30 1 {'weight': 1}\n",
        "1,2,{'weight': 0.5}\n2,30,{'colour': 'red', 'weight': 2}\n30,1,{}\n",
        "1,2,0.5\n# a second crawl, in March\n2,30,2 # checked, twice\n30,1,1\n",
        ",follower,followee,weight\n0,1,2.0,0.5\n1,2,30.0,2\n2,30,1.0,1\n",
        "\"from\" \"to\" \"weight\"\n1e0 2.00 0.5\n2 3.0e+01 2\n30 1 1\n",
        "1 2 0,5\n2 30 2,0\n30 1 1,0\n",
        "1;2;0,5\n2;30;2\n30;1;1\n",
        "a,b,Weight\n1,2,0.5\n2,30,2\n30,1,1\n",
        "My graph\n\nWeight, Target, Source\n0.5, 2, 1\n2, 30, 2\n1, 1, 30\n",
        "My graph\nfrom to weight\n1 2 0.5\n2 30 2\n30 1 1\n",
    ] {
        let found =
            read(text).and_then(|table| table.select(&["source", "target", "weight"])?.to_batch());
        assert_eq!(found, Ok(expected.clone()), "{text}");
    }
    let named =
        batch([("source", texts(["New York", "7", "NA"])), ("target", texts(["#1", "08", ""]))]);
    assert_holds(read("New York,#1\n7,08\nNA\n"), &named);
    assert_holds(
        read("1 2\n3\n"),
        &batch([("source", ints([1, 3])), ("target", ints([Some(2), None]))]),
    );
    assert_eq!(read("hub 1\nhub 2\n1 2\n").unwrap().len(), 3);
    assert_refused(
        read("1\t2\n2\t3\n3 1\n"),
        ErrorKind::Format,
        "line 3 has blanks between its ids",
    );
    let headed = Table::read_edge_list(
        Folder::new().write("edges", "fan,star\nAnn,Bob\n"),
        &Csv::new().header_line(1),
    );
    assert_holds(headed, &batch([("source", texts(["Ann"])), ("target", texts(["Bob"]))]));
    assert_eq!(read("# nothing\n").unwrap().len(), 0);
    assert_refused(read("%%MatrixMarket matrix\n2 2 1\n1 2\n"), ErrorKind::Format, "Matrix Market");
}
